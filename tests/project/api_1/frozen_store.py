"""A store of api_version 1. Frozen: never edit it. It writes all that it has to one file, at each change."""

import base64
import json
from pathlib import Path

import attrs

from channel_sdk import Holdings, HoldLost, Job, StoreManifest, hookimpl

EIGHT_DAYS = 8 * 24 * 3600


@attrs.frozen
class Config:
    path: Path
    max_records: int = 100


@hookimpl
def manifest():
    return StoreManifest(api_version=1, config_type=Config)


@hookimpl
def create(config):
    return Store(config)


class Store:
    def __init__(self, config):
        self.config, self.epochs, self.last_epoch = config, {}, 0
        self.state = {"jobs": {}, "seen": {}, "records": [], "values": {}}

    def save(self):
        self.config.path.write_text(json.dumps(self.state))

    def jobs(self, channel_id, epoch=None):
        if epoch is not None and epoch != self.epochs.get(channel_id):
            raise HoldLost(channel_id)
        return self.state["jobs"].setdefault(channel_id, {})

    def values(self, space, now):
        values = self.state["values"].get(space, {})
        return {key: value for key, value in values.items() if value[1] is None or now < value[1]}

    @hookimpl
    async def start(self):
        if self.config.path.exists():
            self.state = json.loads(self.config.path.read_text())

    @hookimpl
    async def hold(self, channel_ids):
        self.last_epoch += 1
        held = {name: self.epochs.setdefault(name, self.last_epoch) for name in channel_ids}
        return Holdings(held, {name for name in held if any(j["posted"] for j in self.jobs(name).values())})

    @hookimpl
    async def release(self, channel_id):
        self.epochs.pop(channel_id, None)

    @hookimpl
    async def commit(self, changes):
        jobs = self.jobs(changes.channel_id, changes.epoch)
        if changes.once is not None:
            if changes.once.hex() in self.state["seen"]:
                return False
            self.state["seen"][changes.once.hex()] = changes.now
        for job in changes.update:
            jobs.get(job.id, {}).update(kind=job.kind, body=job.body)
        for job_id in changes.remove:
            jobs.pop(job_id, None)
        for job in changes.add:
            data = None if job.data is None else base64.b64encode(job.data).decode()
            jobs[job.id] = {"kind": job.kind, "body": job.body, "data": data, "posted": changes.epoch is None}
        self.state["records"] += changes.records
        self.save()
        return True

    @hookimpl
    async def take_jobs(self, channel_id, epoch, posted_only):
        taken = []
        for job_id, job in self.jobs(channel_id, epoch).items():
            if job["posted"] or not posted_only:
                job["posted"] = False
                data = None if job["data"] is None else base64.b64decode(job["data"])
                taken.append(Job(job_id, job["kind"], job["body"], data))
        self.save()
        return taken

    @hookimpl
    async def read_jobs(self, channel_id):
        return [Job(job_id, job["kind"], job["body"]) for job_id, job in self.jobs(channel_id).items()]

    @hookimpl
    async def read_records(self):
        return list(self.state["records"])

    @hookimpl
    async def write_value(self, space, key, value, expires_at):
        values = self.state["values"].setdefault(space, {})
        values[key] = [value, expires_at]
        if value is None:
            del values[key]
        self.save()

    @hookimpl
    async def read_value(self, space, key, now):
        return self.values(space, now).get(key, [None])[0]

    @hookimpl
    async def read_values(self, space, prefix, now):
        return {key: value for key, (value, _) in self.values(space, now).items() if key.startswith(prefix)}

    @hookimpl
    async def prune(self, now):
        self.state["seen"] = {key: at for key, at in self.state["seen"].items() if at >= now - EIGHT_DAYS}
        self.state["values"] = {space: self.values(space, now) for space in self.state["values"]}
        del self.state["records"][: -self.config.max_records]
        self.save()
