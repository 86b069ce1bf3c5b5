// Values and errors as text for a person and a model.

import { NAME } from "./block.js";
import { FRAME, sources } from "./tools.js";

const MAX_TEXT = 500_000; // characters; the app keeps the head and tail, and logs the rest
const MAX_MESSAGE = 2000;
const MAX_DEPTH = 50;
const MAX_VALUES = 200_000;
const MAX_FRAMES = 8;
const LINE_WIDTH = 80;

function shorten(text, most) {
  if (text.length <= most) return text;
  return `${text.slice(0, most / 2)} [${text.length - most} characters omitted] ${text.slice(-most / 2)}`;
}

/** The value in the shape that JSON has for it. */
function plain(value) {
  if (value instanceof Error) return `${value.name}: ${value.message}`;
  if (value instanceof RegExp || value instanceof Promise) return String(value);
  if (value instanceof Map) {
    return [...value.keys()].every((key) => typeof key === "string") ? Object.fromEntries(value) : [...value];
  }
  if (value instanceof ArrayBuffer) return [...new Uint8Array(value)];
  if (value instanceof Set || (ArrayBuffer.isView(value) && Symbol.iterator in value)) return [...value];
  if (typeof value === "function") return `[Function ${value.name || "anonymous"}]`;
  if (typeof value === "symbol") return String(value);
  return typeof value?.toJSON === "function" ? value.toJSON() : value;
}

/** JSON, except that NaN, Infinity and undefined keep their names rather than turning into null. */
export function readable(root) {
  const ancestors = [];
  let budget = MAX_VALUES;

  function write(original, indent) {
    if (ancestors.includes(original)) return '"[Circular]"';
    const value = plain(original);
    if (typeof value === "string") return JSON.stringify(value);
    if (typeof value !== "object" || value === null) return String(value);
    if (ancestors.length >= MAX_DEPTH) return '"[Nested too deeply]"';
    const list = Array.isArray(value);
    const keys = list ? value : Object.keys(value);
    const inner = `${indent}  `;
    const items = [];
    ancestors.push(original);
    while (items.length < keys.length && budget-- > 0) {
      const key = list ? items.length : keys[items.length];
      items.push((list ? "" : `${JSON.stringify(key)}: `) + write(value[key], inner));
    }
    ancestors.pop();
    if (items.length < keys.length) items.push(`"[${keys.length - items.length} more omitted]"`);
    const [open, close] = list ? "[]" : "{}";
    const line = items.join(", ");
    const flat = line.length + indent.length <= LINE_WIDTH || (list && value.every((v) => typeof v === "number"));
    return flat ? open + line + close : `${open}\n${inner}${items.join(`,\n${inner}`)}\n${indent}${close}`;
  }

  return shorten(write(root, ""), MAX_TEXT);
}

/** The error with the lines of the block and of saved tools, and none of the worker's. */
export function explain(error, code) {
  if (!(error instanceof Error)) return shorten(`Uncaught ${readable(error)}`, MAX_MESSAGE);
  const frame = new RegExp(`^\\s+at .*?\\b(?:${NAME}|${FRAME}([\\w-]+)), <anonymous>:(\\d+):\\d+\\)?$`, "gm");
  const frames = [...String(error.stack).matchAll(frame)].flatMap(([, tool, number]) => {
    const line = (tool ? sources.get(tool) : code)?.split("\n")[number - 1];
    return line === undefined ? [] : `  at line ${number}${tool ? ` of ${tool}` : ""}: ${line.trim().slice(0, 200)}`;
  });
  const cause = error.cause instanceof Error ? `\nCaused by ${plain(error.cause)}` : "";
  return [shorten(plain(error) + cause, MAX_MESSAGE), ...[...new Set(frames)].slice(0, MAX_FRAMES)].join("\n");
}
