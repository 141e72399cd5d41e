// Text from the server only ever becomes text nodes. The page's content security policy refuses anything else.
const byId = (id) => document.getElementById(id);
const PLOT_SECONDS = 60;
const ALTERNATIVES = 5;

let messages = [];
let answering = null; // The AbortController of the open request.
const tokenOfSpan = new WeakMap();

function append(parent, tag, className, text = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { className, textContent: text }));
}

async function call(path, options = {}) {
  const key = byId("key").value;
  const reply = await fetch(path, { ...options, headers: key ? { Authorization: `Bearer ${key}` } : {} });
  if (reply.status === 401) byId("key-row").hidden = false;
  if (!reply.ok) throw new Error((await reply.json()).error.message);
  return reply;
}

async function* eventsOf(reply) {
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let pending = "", piece; !(piece = await reader.read()).done; ) {
    const events = (pending + piece.value).split("\n\n");
    pending = events.pop();
    for (const event of events) {
      if (event === "data: [DONE]") return;
      if (event.startsWith("data: ")) yield JSON.parse(event.slice(6));
    }
  }
  throw new Error("the connection ended before the answer");
}

// Chat gives a token's bytes. Completions give its text, or spell the bytes of one that is not whole characters.
function tokensOf({ content, tokens, token_logprobs, top_logprobs }) {
  const bytesOf = (name) =>
    /^bytes:(\\x..)+$/.test(name) ? name.split("\\x").slice(1).map((hex) => parseInt(hex, 16)) : new TextEncoder().encode(name);
  return content ?? tokens.map((token, index) => ({
    token,
    bytes: bytesOf(token),
    logprob: token_logprobs[index],
    top_logprobs: Object.entries(top_logprobs[index]).map(([token, logprob]) => ({ token, logprob })),
  }));
}

function requestFor(text) {
  const raw = byId("raw").checked;
  const body = { model: byId("model").value, stream: true, stream_options: { include_usage: true }, max_tokens: null };
  for (const [name, value] of new FormData(byId("settings"))) if (value !== "") body[name] = Number(value);
  if (byId("probabilities").checked) {
    Object.assign(body, raw ? { logprobs: ALTERNATIVES } : { logprobs: true, top_logprobs: ALTERNATIVES });
  }
  if (raw) return ["v1/completions", { ...body, prompt: text }];
  const system = byId("system").value ? [{ role: "system", content: byId("system").value }] : [];
  return ["v1/chat/completions", { ...body, messages: [...system, ...messages, { role: "user", content: text }] }];
}

function showChoice(answer, choice, decoder) {
  const text = choice.text ?? choice.delta.content ?? "";
  const reasoning = choice.delta?.reasoning_content;
  if (!decoder) {
    if (reasoning) append(answer, "span", "reasoning", reasoning);
    if (text) answer.append(text);
  }
  for (const token of decoder && choice.logprobs ? tokensOf(choice.logprobs) : []) {
    const span = append(answer, "span", "token", decoder.decode(Uint8Array.from(token.bytes), { stream: true }));
    span.style.setProperty("--surprise", 1 - Math.exp(token.logprob));
    tokenOfSpan.set(span, token);
  }
  return text;
}

let awaitsFrame = false;

// Keeps a view that is at its end there. Measuring lays the page out, so it is done once a frame and not once a token.
function followEnd(view) {
  if (awaitsFrame) return;
  awaitsFrame = true;
  const follows = view.scrollHeight - view.scrollTop < view.clientHeight + 40;
  requestAnimationFrame(() => {
    awaitsFrame = false;
    if (follows) view.scrollTop = view.scrollHeight;
  });
}

async function ask(text) {
  const conversation = byId("conversation");
  const [path, body] = requestFor(text);
  const history = messages;
  append(conversation, "div", "user", text);
  const answer = append(conversation, "div", "assistant");
  const note = append(conversation, "div", "note");
  conversation.scrollTop = conversation.scrollHeight;
  const decoder = body.logprobs ? new TextDecoder() : null;
  const start = performance.now();
  let content = "", ending = "";
  answering = new AbortController();
  byId("send").textContent = "Stop";
  try {
    const reply = await call(path, { method: "POST", body: JSON.stringify(body), signal: answering.signal });
    for await (const { error, usage, choices } of eventsOf(reply)) {
      if (error) throw new Error(error.message);
      followEnd(conversation);
      if (choices[0]) content += showChoice(answer, choices[0], decoder);
      if (choices[0]?.finish_reason === "length") ending = ", cut off at the limit";
      if (usage) note.textContent = `${usage.completion_tokens} tokens in ${((performance.now() - start) / 1000).toFixed(2)} s${ending}`;
    }
  } catch (error) {
    Object.assign(note, answering.signal.aborted ? { textContent: "Stopped" } : { className: "error", textContent: error.message });
  }
  if (content && body.messages) history.push({ role: "user", content: text }, { role: "assistant", content });
  answering = null;
  byId("send").textContent = "Send";
}

function showCandidates({ target }) {
  const token = tokenOfSpan.get(target), table = byId("candidates");
  table.hidden = !token;
  if (!token) return;
  const others = token.top_logprobs.filter((other) => other.token !== token.token);
  table.replaceChildren();
  for (const candidate of [token, ...others].sort((a, b) => b.logprob - a.logprob)) {
    const row = append(table, "tr", candidate === token ? "chosen" : "");
    append(row, "td", "", JSON.stringify(candidate.token));
    append(row, "td", "", `${(100 * Math.exp(candidate.logprob)).toFixed(1)}%`);
  }
  const box = target.getBoundingClientRect();
  const fitsBelow = box.bottom + table.offsetHeight + 8 < innerHeight;
  table.style.left = `${Math.min(box.left, innerWidth - table.offsetWidth)}px`;
  table.style.top = `${fitsBelow ? box.bottom + 4 : box.top - table.offsetHeight - 4}px`;
}

const plotted = { tokens: [], queue: [], cache: [] };

function plot(id, value) {
  const values = (plotted[id] = [...plotted[id], value].slice(-PLOT_SECONDS - 1));
  const top = Math.ceil(Math.max(1, ...values));
  const points = values.map((one, index) => `${PLOT_SECONDS + 1 - values.length + index},${97 - (94 * one) / top}`);
  byId(id).querySelector("polyline").setAttribute("points", points.join(" "));
  byId(id).querySelector("output").textContent = value.toLocaleString("en", { maximumFractionDigits: 1 });
  byId(id).querySelector("small").textContent = top.toLocaleString("en");
}

async function listModels() {
  const names = (await (await call("v1/models")).json()).data.map((model) => model.id);
  const menu = byId("model");
  if (names.join() === [...menu.options].map((option) => option.value).join()) return;
  menu.replaceChildren(...names.map((name) => new Option(name, name, false, name === menu.value)));
}

async function watch(before) {
  let now;
  try {
    await listModels();
    const lines = (await (await call("metrics")).text()).split("\n");
    const sum = (name) => lines.reduce((total, line) => total + (line.startsWith(name) ? Number(line.split(" ").pop()) : 0), 0);
    now = { time: performance.now(), tokens: sum("bolide_output_tokens_total") };
    if (before) plot("tokens", (1000 * Math.max(0, now.tokens - before.tokens)) / (now.time - before.time));
    plot("queue", sum("bolide_sequences_waiting"));
    plot("cache", (100 * sum("tgi_batch_current_max_tokens")) / Math.max(1, sum("bolide_kv_cache_capacity_tokens")));
    byId("state").textContent = `${sum("bolide_sequences_running")} running`;
  } catch (error) {
    byId("state").textContent = error.message;
  }
  setTimeout(watch, 1000, now);
}

byId("composer").addEventListener("submit", (event) => {
  event.preventDefault();
  if (answering) return answering.abort();
  const text = byId("prompt").value;
  if (!text || !byId("settings").reportValidity()) return;
  byId("prompt").value = "";
  ask(text);
});
byId("prompt").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  if (!answering) byId("composer").requestSubmit();
});
byId("clear").addEventListener("click", () => {
  answering?.abort();
  messages = [];
  byId("conversation").replaceChildren(byId("conversation").firstChild);
});
document.addEventListener("pointerover", showCandidates);
watch();
