// Runs one block. As in any script, the run ends when no timer or request is left.

import { compile } from "./block.js";
import { awaitCode, call, exit, request, send, writeAll } from "./channel.js";
import { explain, readable } from "./format_value.js";
import { sql } from "./sql.js";
import { makeGetTool } from "./tools.js";

const NEVER_SETTLES = "The code waits for a promise that can never settle: nothing is left that could resolve it.";

/** What a block receives. A plain script has the same names as globals. */
function makeContext() {
  const context = { log: (...values) => console.log(...values), sql };
  const getTool = makeGetTool(context);
  const builtIn = ["createTool", "listTools", "deleteTool"].map((name) => [name, getTool(name)]);
  return Object.assign(context, { getTool }, Object.fromEntries(builtIn));
}

/** Two pipes keep no order between them, so the app catches up at each change from one to the other. */
function keepOutputInOrder() {
  let last = null;
  for (const [stream, methods] of Object.entries({ out: ["log", "info", "debug"], err: ["error", "warn"] })) {
    for (const method of methods) {
      const print = console[method];
      console[method] = (...values) => {
        if (last && last !== stream) call("sync");
        last = stream;
        print(...values);
      };
    }
  }
}

function finish(error) {
  send("done", { ok: !error, error: error ?? "", lacked: lacked(error ?? "") });
  exit(0);
}

function lacked(error) {
  if (error.includes("Array buffer allocation failed")) return "memory";
  return error.includes("File too large") ? "disk" : "";
}

function fail(error) {
  let text = "The code threw a value that cannot be shown.";
  try {
    text = explain(error, code);
  } finally {
    finish(text);
  }
}

async function run() {
  const context = makeContext();
  Object.assign(globalThis, context);
  const result = await (await compile(code))(context);
  if (result !== undefined) call("display", { kind: "value", data: { "text/plain": `Result: ${readable(result)}` } });
}

const code = awaitCode();
let settled = false;

keepOutputInOrder();
globalThis.__request__ = request;
globalThis.require = (name) => {
  const module = process.getBuiltinModule(name);
  if (!module) throw new Error(`Cannot find module "${name}": only Node's built-in modules are available.`);
  return module;
};
globalThis.module = require.main = { exports: {} };
globalThis.__dirname = Deno.cwd();
// A question asked there would get no answer, and the run would end as if all were well.
// Deno takes 30 ms to make `process`, so a block that has no way to it is spared that.
if (/process|require|import|getTool/.test(code)) {
  Object.defineProperty(process, "stdin", {
    get() {
      throw new Error('There is no standard input. Ask with `prompt("...")`, which returns the answer.');
    },
  });
}
globalThis.prompt = (message = "") => call("input", { prompt: String(message) });
globalThis.alert = (message = "") => writeAll(Deno.stdout, `${message}\n`);
addEventListener("error", (event) => fail(event.error));
addEventListener("unhandledrejection", (event) => fail(event.reason));
addEventListener("beforeunload", () => finish(settled ? null : NEVER_SETTLES));
run().then(() => (settled = true), fail);
