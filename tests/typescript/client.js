// A natsbus client written from docs/reference/protocol.md alone. It answers one message: client.js ROOM NAME
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { connect, credsAuthenticator } from "@nats-io/transport-node";

const home = process.env.NATSBUS_HOME;
const folder = join(home, "sites", readFileSync(join(home, "default-site"), "utf8").trim());
const site = JSON.parse(readFileSync(join(folder, "site.json")));
const nats = await connect({
  servers: site.urls,
  tls: { caFile: join(folder, site.ca), servername: site.tls_name },
  authenticator: credsAuthenticator(readFileSync(join(folder, site.creds))),
  reconnect: false,
});
const [room, name] = process.argv.slice(2);

// One try. It gives nothing if it is worth trying again.
function attempt(verb, request) {
  return new Promise((resolve) => {
    const finish = (answer) => (clearTimeout(silence), inbox.unsubscribe(), resolve(answer));
    const silence = setTimeout(finish, 4500);
    const inbox = nats.subscribe(`_INBOX.${site.name}.${site.machine}.${randomUUID()}`, {
      callback: (_, reply) => {
        if (reply.data.length) finish(reply.json());
        else if (reply.headers?.code === 503) finish();
        else silence.refresh();
      },
    });
    const subject = `natsbus.cmd.${site.name}.${site.name}.${site.machine}.${verb}`;
    nats.publish(subject, JSON.stringify(request), { reply: inbox.getSubject() });
  });
}

async function call(verb, args) {
  const [id, started] = [randomUUID(), Date.now()];
  for (let age = 0; age < (args.timeout ?? 0) + 20; age = (Date.now() - started) / 1000) {
    const timeout = args.timeout && Math.max(0, args.timeout - age);
    const answer = await attempt(verb, { id, as: name, age, args: { ...args, timeout } });
    if (answer && !answer.error) return answer;
    if (answer && answer.error.code !== "unconfirmed") throw new Error(answer.error.message);
    await sleep(100);
  }
  throw new Error("unconfirmed");
}

const joined = await call("join", { room });
const { entries, seen } = await call("wait", { room, seen: joined.seen, timeout: 60 });
await call("send", { room, seen, body: entries[0].body.toUpperCase(), reply_to: entries[0].seq });
await nats.close();
