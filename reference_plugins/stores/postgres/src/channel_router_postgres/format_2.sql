-- Jobs gain keys that a node of format 1 cannot read. Such a node looks at the format only when it starts, so
-- one that was frozen or cut off during the migration could come back. It can neither join nor commit.
DELETE FROM nodes;
ALTER TABLE nodes ADD COLUMN format integer NOT NULL DEFAULT 1,
    ADD CONSTRAINT "the store has been migrated: upgrade this node" CHECK (format = 2);
DROP FUNCTION apply_commits;

-- The version is set last, so here it is still the format that the store was found in.
INSERT INTO plugin_values SELECT 'store', 'migrated_from', '1', NULL FROM store_format WHERE version = 1;

-- Gives up early, because the caller must go on renewing its own lease.
CREATE FUNCTION remove_expired_nodes() RETURNS void LANGUAGE sql SET lock_timeout = '250ms'
AS $$ DELETE FROM nodes WHERE expires_at <= clock_timestamp() $$;

-- Applies batches in order. A batch is [channel, epoch, items], and an item is [once, time, steps].
-- For each batch, returns NULL if the hold is lost, or else a letter for each item: (s)tored or (d)uplicate.
CREATE FUNCTION apply_batches(batches jsonb) RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
    batch jsonb;
    item jsonb;
    step jsonb;
    owner text;
    held bigint;
    fenced text[] := '{}';
    letters text;
    outcomes text[] := '{}';
BEGIN
    FOR batch IN SELECT jsonb_array_elements(batches) LOOP
        owner := batch ->> 0;
        held := batch ->> 1;
        IF held IS NOT NULL AND held || ' ' || owner <> ALL (fenced) THEN
            IF NOT fence(owner, held) THEN
                outcomes := array_append(outcomes, NULL);
                CONTINUE;
            END IF;
            fenced := fenced || (held || ' ' || owner);
        END IF;
        letters := '';
        FOR item IN SELECT jsonb_array_elements(batch -> 2) LOOP
            IF item ->> 0 IS NOT NULL THEN
                INSERT INTO seen VALUES (decode(item ->> 0, 'hex'), (item ->> 1)::bigint) ON CONFLICT DO NOTHING;
                IF NOT FOUND THEN
                    letters := letters || 'd';
                    CONTINUE;
                END IF;
            END IF;
            FOR step IN SELECT jsonb_array_elements(item -> 2) LOOP
                CASE step ->> 0
                WHEN 'update' THEN
                    UPDATE jobs SET kind = step ->> 2, body = step ->> 3 WHERE channel = owner AND id = step ->> 1;
                WHEN 'remove' THEN
                    DELETE FROM jobs WHERE channel = owner AND id = step ->> 1;
                WHEN 'add' THEN
                    INSERT INTO jobs (channel, id, posted, kind, body, data)
                    VALUES (owner, step ->> 1, held IS NULL, step ->> 2, step ->> 3, decode(step ->> 4, 'base64'))
                    ON CONFLICT (channel, id) DO UPDATE
                    SET posted = excluded.posted, kind = excluded.kind, body = excluded.body, data = excluded.data;
                WHEN 'record' THEN
                    INSERT INTO records (entry) VALUES (step ->> 1);
                WHEN 'set' THEN
                    INSERT INTO plugin_values VALUES (step ->> 1, step ->> 2, step ->> 3, (step ->> 4)::float8)
                    ON CONFLICT (space, key_hash(key)) DO UPDATE
                    SET value = excluded.value, expires_at = excluded.expires_at;
                WHEN 'unset' THEN
                    DELETE FROM plugin_values WHERE space = step ->> 1 AND key_hash(key) = key_hash(step ->> 2);
                END CASE;
            END LOOP;
            letters := letters || 's';
        END LOOP;
        outcomes := array_append(outcomes, letters);
    END LOOP;
    RETURN outcomes;
END $$;
