// Turns a block into an async function, keeping its line numbers.
//
// Deno offers no parser, so questions about the syntax are put to V8 by compiling variants of the block.
// Nothing runs until the result is called.

export const NAME = "block";

const AsyncFunction = (async () => {}).constructor;
const BLANK = /^(?:\s|;|\/\/.*|\/\*[^]*?\*\/)*/;
// These would compile as expressions, but their value is not meant as a result.
const NO_RESULT = /^(?:\{|class\b|(?:async\s+)?function\b|set(?:Timeout|Interval)\()/;
// The opening of a named function that takes the context.
const NAMED = /^(?:(?:async\s+)?function|const|let)\s+(\w+)\s*(?:=\s*(?:async\s*)?)?\(\s*\{\s*(?:log|sql|getTool)\b/;
const MAX_SEARCH_MS = 1000;

function syntaxError(body) {
  try {
    new AsyncFunction(body);
    return null;
  } catch (error) {
    return error;
  }
}

const compiles = (body) => !syntaxError(body);

// `async (x)` alone would also be a call, but a call may follow `void` and an arrow function may not.
const isArrow = (text) => compiles(`0, ${text}`) && !compiles(`void ${text}`);

/** The statement as an expression that gives the block's function, if it is one. */
function asFunction(statement) {
  const text = statement.replace(/^export\s+default[ \t]+/, "");
  if (isArrow(`async ${text}`)) return `async ${text}`;
  if (isArrow(text)) return text;
  if (!/^(?:async\s+)?function\s*\(/.test(text)) return null;
  const expression = text.replace(/^(?:async[ \t]+)?/, "async ");
  return compiles(`0, ${expression}`) ? expression : null;
}

/** Split the block before its last statement, or give null. */
function splitLast(code) {
  const deadline = Date.now() + MAX_SEARCH_MS;
  for (let cut = code.length - 1; cut >= 0 && Date.now() < deadline; cut--) {
    if (cut > 0 && !";}\n".includes(code[cut - 1])) continue;
    const start = cut + BLANK.exec(code.slice(cut))[0].length;
    const [before, last] = [code.slice(0, start), code.slice(start)];
    if (!last || !(compiles(last) || asFunction(last)) || !compiles(before)) continue;
    const inComment = compiles(`${code.slice(0, cut)} @`);
    // A line that starts so carries on the expression before it, unless it is an arrow function.
    const continues = /^[([`+\-/]/.test(last) && compiles(`${before} * 1`) && !asFunction(last);
    if (!inComment && !continues) return [before, last];
  }
  return null;
}

function body(code) {
  const start = BLANK.exec(code)[0].length;
  const whole = asFunction(code.slice(start));
  const [before, last] = splitLast(code) ?? (whole ? [code.slice(0, start), code.slice(start)] : [code, ""]);
  const given = last && asFunction(last);
  if (given) return `${before};const __block = ${given}\n;return __block(__context);`;
  const name = before.length === start && NAMED.exec(last)?.[1];
  if (name) return `${code}\n;return ${name}(__context);`; // It is the whole block, so nothing else calls it.
  const returning = `${before};return ${last}`;
  return last && !NO_RESULT.test(last) && compiles(`0, ${last}`) && compiles(returning) ? returning : code;
}

/** V8 gives no line for an error in compiled text, but Deno's module loader does. */
async function locate(code) {
  const start = BLANK.exec(code)[0].length;
  const arrow = /^(?:\([^()]*\)|\w+)\s*=>/.test(code.slice(start));
  const text = arrow ? `${code.slice(0, start)}async ${code.slice(start)}` : code;
  const error = syntaxError(text) ?? syntaxError(code);
  if (/import statement/.test(error.message)) error.message += '. Use `await import("node:...")` instead';
  // The leading `throw` keeps any of it from running, should the loader accept it.
  const source = encodeURIComponent(`throw 0; async () => {${text.toWellFormed()}\n}`);
  const failure = await import(`data:text/javascript,${source}`).catch((reason) => reason);
  const line = /:(\d+):\d+\s*$/m.exec(failure?.message ?? "")?.[1];
  error.stack = line ? `\n    at ${NAME}, <anonymous>:${Math.min(line, code.trimEnd().split("\n").length)}:1` : "";
  return error;
}

/** Gives `async (context) => result`, or throws a SyntaxError. */
export async function compile(code) {
  const text = body(code);
  if (!compiles(text)) throw await locate(code);
  return (0, eval)(`(async (__context) => {${text}\n})\n//# sourceURL=${NAME}`);
}
