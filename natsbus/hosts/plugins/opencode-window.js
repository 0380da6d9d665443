// Wakes the session that OpenCode's window shows. On its home screen, mail starts a new one.
// It also asks the user before the agent attaches a file, since OpenCode lacks MCP's elicitation.

const tui = async (api) => {
  const shown = () => (api.route.current.name === "session" ? api.route.current.params.sessionID : "")

  // With --continue, the window shows its home screen or a placeholder until the session has loaded.
  const resumes = process.argv.some((word) => ["-c", "--continue", "-s", "--session"].includes(word))
  let settled = !resumes

  const inView = async () => {
    const id = shown()
    if (!id) return settled ? "" : undefined
    if (!id.startsWith("ses")) return undefined
    settled = true
    return (await api.client.session.get({ sessionID: id })).data?.parentID ?? id
  }

  const prompt = async (id, text) => {
    const sessionID = id || (await api.client.session.create({})).data.id
    if (!id) api.route.navigate("session", { sessionID })
    // A notice must not switch the session's agent or model.
    const { agent, model } = api.state.session.messages(sessionID).findLast(({ role }) => role === "user") ?? {}
    await api.client.session.promptAsync({ sessionID, agent, model, parts: [{ type: "text", text }] })
  }

  const listen = async () => {
    const route = shown()
    const id = await inView()
    if (id === undefined) return pause(100)
    const leaving = new AbortController()
    const watching = setInterval(() => (shown() !== route || api.lifecycle.signal.aborted) && leaving.abort(), 50)
    const text = await hook("wake", { session_id: id, cwd: api.state.path.directory }, leaving.signal)
    clearInterval(watching)
    if (text) await prompt(shown() === route ? id : await inView(), text)
    // The pause keeps the next hook from slowing this turn's start, and a failing one from spinning.
    if (!leaving.signal.aborted) await pause(text ? 300 : 5000)
  }

  // The file is there for as long as the server waits for the answer.
  const isAsked = () => existsSync(questionFile.replace("{pid}", process.pid))

  const askUser = async () => {
    if (!isAsked()) return pause(200)
    const question = await hook("approval", {})
    if (!question) return pause(1000)
    const { key, text } = JSON.parse(question)
    let allowed = false
    let closed = false
    const show = () => api.ui.DialogConfirm({ title: "natsbus", message: text, onConfirm: () => (allowed = true) })
    api.ui.dialog.replace(show, () => (closed = true))
    while (!closed && isAsked()) await pause(50)
    if (!closed) api.ui.dialog.clear()
    await hook("approval", { key, allowed })
  }

  ;(async () => {
    while (!api.lifecycle.signal.aborted) await askUser().catch(() => pause(5000))
  })()
  ;(async () => {
    while (!api.lifecycle.signal.aborted) await listen().catch(() => pause(5000))
  })()
}

export default { id: "natsbus", tui }
