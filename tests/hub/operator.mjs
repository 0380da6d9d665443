// The API calls behind the `nats` commands in docs/reference/hub.md, made with the official JavaScript client.
// Usage: node operator.mjs CONTEXT_FILE ROOM

import { readFileSync } from "node:fs";
import { jetstream, jetstreamManager } from "@nats-io/jetstream";
import { Kvm } from "@nats-io/kv";
import { Svcm } from "@nats-io/services";
import { connect, credsAuthenticator } from "@nats-io/transport-node";

const [file, room] = process.argv.slice(2);
const context = JSON.parse(readFileSync(file));
const connection = await connect({
  servers: context.url.split(","),
  authenticator: credsAuthenticator(readFileSync(context.creds)),
  tls: { caFile: context.ca },
});

async function all(iterable) {
  const items = [];
  for await (const item of iterable) items.push(item);
  return items;
}

const manager = await jetstreamManager(connection);
const value = async (bucket, key) => (await (await new Kvm(connection).open(bucket)).get(key)).json();
const reader = await jetstream(connection).consumers.get("natsbus_log", {
  filter_subjects: `natsbus.room.${room}`,
});
const records = [];
do records.push(await reader.next());
while (records.at(-1).info.pending);
const services = new Svcm(connection).client({ strategy: "count", maxMessages: 1, maxWait: 20000 });

console.log(
  JSON.stringify({
    streams: (await all(manager.streams.list())).map((stream) => stream.config),
    consumers: (await all(manager.consumers.list("natsbus_log"))).filter((one) => one.config.durable_name),
    presence: await value("natsbus_presence", (await value("natsbus_rooms", room)).key),
    room: await value("natsbus_rooms", room),
    lease: await value("natsbus_lease", "coordinator"),
    roster: await value("natsbus_roster", "roster"),
    records: records.map((record) => record.json()),
    ping: await all(await services.ping()),
    info: await all(await services.info("natsbus")),
    stats: await all(await services.stats("natsbus")),
  }),
);
await connection.close();
