// A person whose encryption is Element's (matrix-sdk-crypto), set to deal with cross-signed devices only.
// They ask one question in an encrypted room, and print the answer.
const sdk = require("@matrix-org/matrix-sdk-crypto-wasm");
const { url, id, device, token, bot, room } = JSON.parse(process.argv[2]);

async function call(method, path, body) {
  const headers = { Authorization: `Bearer ${token}` };
  const response = await fetch(`${url}/_matrix/client/v3/${path}`, { method, headers, body });
  if (!response.ok) throw new Error(await response.text());
  return response.text();
}

async function main() {
  await sdk.initAsync();
  const machine = await sdk.OlmMachine.initialize(new sdk.UserId(id), new sdk.DeviceId(device));
  const { KeysUpload, KeysQuery, KeysClaim, SignatureUpload, ToDevice } = sdk.RequestType;
  const paths = { [KeysUpload]: "upload", [KeysQuery]: "query", [KeysClaim]: "claim", [SignatureUpload]: "signatures/upload" };
  const send = async (request) => {
    const answer = await (request.type === ToDevice
      ? call("PUT", `sendToDevice/${request.event_type}/${request.txn_id}`, request.body)
      : call("POST", `keys/${paths[request.type]}`, request.body));
    if (request.id) await machine.markRequestAsSent(request.id, request.type, answer);
  };
  const sendAll = async (requests) => {
    for (const request of await requests) await send(request);
  };

  await sendAll(machine.outgoingRequests());
  const identity = await machine.bootstrapCrossSigning(true);
  await call("POST", "keys/device_signing/upload", identity.uploadSigningKeysRequest.body);
  await send(identity.uploadSignaturesRequest);
  await machine.updateTrackedUsers([new sdk.UserId(bot)]);
  await sendAll(machine.outgoingRequests());
  await send(await machine.getMissingSessions([new sdk.UserId(bot)]));

  const settings = new sdk.EncryptionSettings();
  settings.sharingStrategy = sdk.CollectStrategy.identityBasedStrategy();
  await sendAll(machine.shareRoomKey(new sdk.RoomId(room), [new sdk.UserId(bot)], settings));
  const question = JSON.stringify({ msgtype: "m.text", body: "who is there?" });
  await call("PUT", `rooms/${room}/state/m.room.encryption`, '{"algorithm": "m.megolm.v1.aes-sha2"}');
  const sealed = await machine.encryptRoomEvent(new sdk.RoomId(room), "m.room.message", question);
  await call("PUT", `rooms/${room}/send/m.room.encrypted/1`, sealed);

  const strict = () => new sdk.DecryptionSettings(sdk.TrustRequirement.CrossSigned);
  for (let since = ""; ; ) {
    const batch = JSON.parse(await call("GET", `sync?timeout=10000${since}`));
    since = `&since=${batch.next_batch}`;
    const keys = JSON.stringify(batch.to_device?.events ?? []);
    await machine.receiveSyncChanges(keys, new sdk.DeviceLists(), new Map(), undefined, strict());
    const events = batch.rooms?.join?.[room]?.timeline.events ?? [];
    const answer = events.find((event) => event.sender === bot && event.type === "m.room.encrypted");
    if (answer) {
      const opened = await machine.decryptRoomEvent(JSON.stringify(answer), new sdk.RoomId(room), strict());
      return JSON.parse(opened.event).content.body;
    }
  }
}

main().then((text) => process.stdout.write(text, () => process.exit()));
