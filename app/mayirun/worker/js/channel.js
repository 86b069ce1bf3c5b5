// The worker's end of the protocol. Calls block, so that nothing here keeps the event loop alive and a
// promise that can never settle is noticed.

const MAX_BYTES = 8 * 1024 * 1024;
const NEWLINE = 10;

const encoder = new TextEncoder();
const outgoing = Deno.openSync(Deno.args[0], { write: true });
const read = Deno.stdin.readSync.bind(Deno.stdin);
const chunk = new Uint8Array(1 << 16);
const { stringify, parse } = JSON;
export const exit = Deno.exit;

// To the block, standard input is empty.
Deno.stdin.readSync = () => null;
Deno.stdin.read = () => Promise.resolve(null);
Object.defineProperty(Deno.stdin, "readable", { get: () => new Blob().stream() });

let run = null;
let calls = 0;

export function writeAll(file, text) {
  let data = typeof text === "string" ? encoder.encode(text) : text;
  while (data.length) data = data.subarray(file.writeSync(data));
}

export function send(type, fields = {}) {
  const data = encoder.encode(stringify({ type, run, ...fields }) + "\n");
  if (data.length > MAX_BYTES) throw new RangeError(`A message to the app may have ${MAX_BYTES >> 20} MB.`);
  writeAll(outgoing, data);
}

// The app sends one message and then waits, so a read never holds the start of another.
function receive() {
  const decoder = new TextDecoder();
  let line = "";
  for (;;) {
    const size = read(chunk);
    if (!size) exit(0);
    line += decoder.decode(chunk.subarray(0, size), { stream: true });
    if (chunk[size - 1] === NEWLINE) return parse(line);
  }
}

export function awaitCode() {
  send("ready");
  const message = receive();
  run = message.run;
  for (const [name, value] of Object.entries(message.secrets)) Deno.env.set(name, value);
  return message.code;
}

export function call(type, fields = {}) {
  send(type, { id: ++calls, ...fields });
  const reply = receive();
  if ("error" in reply) throw new Error(reply.error);
  return reply.value;
}

/** Ask the app for something that lies outside the sandbox. */
export const request = (name, args = {}) => call("request", { name, arguments: args });
