// Written by `natsbus install`, which replaces any changes.
import { execFile } from "node:child_process"
import { existsSync } from "node:fs"

const { program, options, environment, dueFile, questionFile } = LAUNCH

// Run `natsbus hook EVENT`, and give the text that it has for the agent, or "".
const hook = (event, payload, signal) =>
  new Promise((resolve) => {
    const words = [...program.slice(1), "hook", event, ...options]
    const settings = { env: { ...process.env, ...environment }, signal }
    const child = execFile(program[0], words, settings, (error, out, err) => {
      if (error?.code === 2) return resolve(err.trim())
      const answer = !error && out ? JSON.parse(out) : {}
      resolve(answer.reason ?? answer.hookSpecificOutput?.additionalContext ?? "")
    })
    child.stdin.on("error", () => {})
    child.stdin.end(JSON.stringify({ host_pid: process.pid, ...payload }))
  })

const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds).unref())
