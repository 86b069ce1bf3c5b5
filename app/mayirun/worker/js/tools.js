// Saved tools. One is always rebuilt from its source, even in the run that made it, so that it behaves
// there as it will in any other chat.

import { request } from "./channel.js";

export const FRAME = "saved-tool:";

/** The source of each tool that this run has loaded, by name. */
export const sources = new Map();

function compile(name, source) {
  // The line break ends a last-line comment.
  const text = `(({ getTool, log, sql }) => (${source.replace(/;\s*$/, "")}\n))\n//# sourceURL=${FRAME}${name}`;
  try {
    return (0, eval)(text);
  } catch (error) {
    throw new SyntaxError(`The code of the tool "${name}" is not one valid function (${error.message}).`);
  }
}

function explained(name, error) {
  const variable = error instanceof ReferenceError && /^(\S+) is not defined$/.exec(error.message)?.[1];
  if (variable && /^\s+at .*/m.exec(error.stack)?.[0].includes(`${FRAME}${name},`)) {
    error.message +=
      `. The tool "${name}" is saved as its own source alone, so it cannot see variables of the block that made it. ` +
      `Define ${variable} inside the tool or pass it as an argument; only log, sql and getTool are given to it.`;
  }
  return error;
}

export function makeGetTool(context) {
  const loaded = new Map();
  // Leftovers from browsers, which a tool would silently read in place of a block's variable.
  for (const global of ["name", "location", "closed"]) delete globalThis[global];

  const builtIn = {
    async createTool(name, description, fn) {
      if (typeof fn !== "function" && typeof fn !== "string") {
        throw new TypeError("createTool takes a name, a description and a function.");
      }
      const code = String(fn);
      compile(String(name).replace(/\W/g, "_"), code);
      loaded.delete(name);
      return request("create_tool", { name, description, code });
    },
    listTools: async () => request("list_tools"),
    async deleteTool(name) {
      loaded.delete(name);
      return request("delete_tool", { name });
    },
  };

  function load(name) {
    const source = request("get_tool", { name });
    sources.set(name, source);
    const tool = compile(name, source)(context);
    if (typeof tool !== "function") throw new TypeError(`The code of the tool "${name}" is not a function.`);
    return (...values) => {
      try {
        const result = tool(...values);
        return result instanceof Promise ? result.catch((error) => Promise.reject(explained(name, error))) : result;
      } catch (error) {
        throw explained(name, error);
      }
    };
  }

  // Not async: awaiting a function gives that function, so both ways of calling a tool work.
  return (name) => {
    if (Object.hasOwn(builtIn, name)) return builtIn[name];
    if (!loaded.has(name)) loaded.set(name, load(name));
    return loaded.get(name);
  };
}
