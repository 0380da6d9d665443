// Runs the natsbus hooks for OpenCode's sessions.

export const Natsbus = async ({ client, directory }) => {
  const parents = new Map() // by session: the one whose subagent it is, if any
  const choices = new Map() // by session: its agent and model, which a notice must not switch
  const headless = process.argv.some((word) => word === "serve" || word === "web")
  let latest // the session that was last prompted
  let waking
  const dialogs = new Map() // those that are open, each with its session
  let reporting = Promise.resolve() // so that reports of dialogs arrive in their order

  const parentOf = async (id) => {
    if (!parents.has(id)) parents.set(id, (await client.session.get({ path: { id } })).data?.parentID)
    return parents.get(id)
  }

  const tell = (event, id, signal, more) => hook(event, { session_id: id, cwd: directory, ...more }, signal)

  // A server has no window to say which session is in view, so it wakes the one that was last prompted.
  const wakeLatest = async (id) => {
    waking = new AbortController()
    const text = await tell("wake", id, waking.signal)
    const body = { ...choices.get(id), parts: [{ type: "text", text }] }
    if (text) await client.session.promptAsync({ path: { id }, body })
  }

  const noteDialogs = (type, { id, requestID, sessionID }) => {
    const before = dialogs.size > 0
    if (/^(permission|question)\.asked$/.test(type)) dialogs.set(id, sessionID)
    if (/^(permission|question)\.(replied|rejected)$/.test(type)) dialogs.delete(requestID)
    if (type === "session.idle") dialogs.forEach((session, key) => session === sessionID && dialogs.delete(key))
    const open = dialogs.size > 0
    if (open !== before) reporting = reporting.then(() => hook("dialog", { open }))
  }

  return {
    "chat.message": async ({ sessionID, agent, model }, { message, parts }) => {
      if (await parentOf(sessionID)) return
      const isNew = !choices.has(sessionID)
      choices.set(sessionID, { agent, model })
      latest = sessionID
      waking?.abort()
      const woken = parts[0]?.text?.startsWith("natsbus: ") // the server knows of this turn
      // OpenCode marks what it adds by itself, as when a background task has ended.
      const prompt = parts.filter((part) => !part.synthetic).map((part) => part.text ?? part.type).join("\n")
      const texts = [
        isNew && (await tell("start", sessionID)),
        !woken && (await tell("prompt", sessionID, undefined, { prompt })),
      ]
      const text = texts.filter(Boolean).join("\n")
      const id = `${parts.at(-1).id}n` // parts are ordered by their ids
      if (text) parts.push({ id, sessionID, messageID: message.id, type: "text", text, synthetic: true })
    },

    // All sessions share one MCP server, which must know whose call this is.
    "tool.execute.before": async ({ tool, sessionID }, { args }) => {
      if (tool.startsWith("natsbus_")) args.natsbus_session = (await parentOf(sessionID)) ?? sessionID
    },

    "tool.execute.after": async ({ sessionID }, result) => {
      if (!result || !existsSync(dueFile.replace("{pid}", process.pid))) return
      const who = (await parentOf(sessionID)) ? { agent_id: sessionID } : { session_id: sessionID }
      const text = await hook("tool", { ...who, tool_response: result.content ?? result.output })
      if (text && result.content) result.content.push({ type: "text", text })
      else if (text) result.output += `\n\n${text}`
    },

    event: async ({ event: { type, properties } }) => {
      noteDialogs(type, properties ?? {})
      const id = properties?.sessionID
      if (type === "session.compacted" && choices.has(id)) await tell("compact", id)
      if (type !== "session.idle" || id !== latest) return
      await hook("idle", { cwd: directory })
      if (headless) wakeLatest(id).catch(() => {})
    },
  }
}
