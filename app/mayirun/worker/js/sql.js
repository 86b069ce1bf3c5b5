// The user's database. Values are always bound, never written into the query.

import { request } from "./channel.js";

function encode(value) {
  if (value === undefined || Number.isNaN(value)) return null;
  if (typeof value === "bigint") return { int: String(value) };
  if (value === Infinity || value === -Infinity) return { float: String(value) };
  if (typeof value === "function" || typeof value === "symbol" || value instanceof Promise) {
    throw new TypeError(`A ${value instanceof Promise ? "promise (await it first)" : typeof value} cannot be stored.`);
  }
  if (typeof value !== "object" || value === null) return value;
  if (value instanceof Date) return value.toISOString();
  if (value instanceof ArrayBuffer) return encode(new Uint8Array(value));
  if (ArrayBuffer.isView(value)) {
    return { bytes: new Uint8Array(value.buffer, value.byteOffset, value.byteLength).toBase64() };
  }
  if (value instanceof Map) return JSON.stringify(Object.fromEntries(value));
  return JSON.stringify(value instanceof Set ? [...value] : value);
}

function decode(value) {
  if (typeof value !== "object" || value === null) return value;
  if ("bytes" in value) return Uint8Array.fromBase64(value.bytes);
  return "int" in value ? BigInt(value.int) : Number(value.float);
}

function bind(values) {
  const [first] = values;
  if (values.length === 1 && (first === undefined || Array.isArray(first))) return (first ?? []).map(encode);
  if (values.length === 1 && first?.constructor === Object) {
    return Object.fromEntries(Object.entries(first).map(([name, value]) => [name, encode(value)]));
  }
  return values.map(encode);
}

/** A tagged template, or `sql(query, params)`. Resolves to the rows, as objects. */
export async function sql(query, ...values) {
  const tagged = Array.isArray(query?.raw);
  const text = tagged ? query.raw.map((raw, i) => query[i] ?? raw).join("?") : query;
  try {
    const { columns, rows } = request("sql", { query: text, params: tagged ? values.map(encode) : bind(values) });
    return rows.map((row) => Object.fromEntries(columns.map((name, i) => [name, decode(row[i])])));
  } catch (error) {
    if (tagged && /near "\?"|number of bindings/.test(error.message)) {
      error.message += " (${...} stands for one value: put no quotes around it, and do not use it for a name.)";
    }
    throw error;
  }
}
