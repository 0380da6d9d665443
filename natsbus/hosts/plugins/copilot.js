// Wakes the session that Copilot CLI shows. It loads this anew for each one.
import { joinSession } from "@github/copilot-sdk/extension"

const session = await joinSession({})
const payload = { sessionId: session.sessionId, cwd: process.cwd(), host_pid: process.ppid }

const leaving = new AbortController()
process.on("exit", () => leaving.abort())
process.on("SIGTERM", () => process.exit())
session.on("session.shutdown", () => process.exit())

// At /clear the window shows a new session a moment before it ends this one. A host that cannot say shows this.
const isShown = async () => {
  try {
    const { sessionId } = await session.connection.sendRequest("session.getForeground", {})
    return !sessionId || sessionId === session.sessionId
  } catch {
    return true
  }
}

// No hook runs when a turn is interrupted or fails.
session.on("session.idle", () => hook("idle", payload))

// A hook reports a dialog, and none its end. The file is there while the server takes one to be open.
for (const kind of ["permission", "elicitation", "user_input"]) {
  session.on(`${kind}.completed`, () => {
    if (existsSync(dueFile.replace("{pid}", process.ppid))) hook("dialog", { ...payload, open: false })
  })
}
;(async () => {
  for (;;) {
    const prompt = await hook("wake", payload, leaving.signal)
    while (prompt && !(await isShown())) await pause(200)
    if (prompt) await session.send({ prompt, displayPrompt: "Mail from natsbus" })
    // The pause keeps the next hook from slowing this turn's start, and a failing one from spinning.
    await pause(prompt ? 300 : 5000)
  }
})()
