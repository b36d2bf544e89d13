// The page asks once for all candidates, and applies the threshold and the choice of types itself.
// That gives what the service would, since overlaps are settled best first. Texts and types only enter as text nodes.

const element = (id) => document.getElementById(id);
const state = { model: null, input: "", records: [], token: "", threshold: null, hiddenTypes: new Set(), asking: null };

async function call(path, options = {}) {
  const headers = state.token ? { Authorization: `Bearer ${state.token}` } : {};
  const reply = await fetch(path, { ...options, headers }).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("The service cannot be reached.");
  });
  element("sign-in").hidden = reply.status !== 401;
  if (reply.status === 401) {
    element("token").focus();
    throw new Error(state.token ? "That token is wrong." : "");
  }
  const body = await reply.json().catch(() => ({}));
  // A document that was read in part has records beside its error.
  if (!reply.ok && !body.records) throw new Error(body.error ?? `The service answered with status ${reply.status}.`);
  return body;
}

function predict(input, signal) {
  const options = { threshold: 0, nested: element("nested").checked };
  if (typeof input === "string") {
    return call("predict", { method: "POST", body: JSON.stringify({ texts: [input], ...options }), signal });
  }
  const body = new FormData();
  body.append("file", input);
  return call(`documents?${new URLSearchParams(options)}`, { method: "POST", body, signal });
}

// Fetches the model's facts, which a promotion may have changed, and the entities of a text or file if there is one.
async function refresh(input) {
  state.input = input;
  state.asking?.abort();
  const { signal } = (state.asking = new AbortController());
  element("error").textContent = element("warnings").textContent = "";
  element("status").textContent = input ? "Working…" : "";
  try {
    const { records = [], error = "", warnings = [] } = input ? await predict(input, signal) : {};
    showModel(await call("model", { signal }));
    state.records = records;
    element("error").textContent = error;
    element("warnings").textContent = warnings.join(" ");
  } catch (error) {
    if (signal.aborted) return;
    element("error").textContent = error.message;
    state.records = [];
  }
  if (!signal.aborted) show();
}

function showModel(model) {
  if (model.version === state.model?.version) return;
  state.model = model;
  element("model").textContent = `fffner · method ${model.method} · version ${model.version}`;
  element("types").replaceChildren(...Object.keys(model.thresholds).map(typeChoice));
  element("filters").hidden = false;
}

function typeChoice(type) {
  const box = Object.assign(document.createElement("input"), { type: "checkbox", checked: !state.hiddenTypes.has(type) });
  box.addEventListener("change", () => {
    state.hiddenTypes[box.checked ? "delete" : "add"](type);
    show();
  });
  const label = coloured("label", type);
  label.className = "choice";
  label.append(box, type);
  return label;
}

// Steps of the golden angle keep neighbouring types' hues apart, however many there are.
function coloured(tag, type) {
  const made = document.createElement(tag);
  made.style.setProperty("--hue", (205 + 137.5 * Object.keys(state.model.thresholds).indexOf(type)) % 360);
  return made;
}

function show() {
  const { model, records, threshold } = state;
  element("result").hidden = !records.length;
  element("status").textContent = "";
  if (!model) return;
  const own = Object.values(model.thresholds);
  const ownText = new Set(own).size === 1 ? `${own[0].toFixed(2)}, the model's own` : "the model's own for each type";
  element("threshold").value = threshold ?? Math.min(...own);
  element("threshold-value").textContent = threshold?.toFixed(2) ?? ownText;
  if (!records.length) return;
  const isKept = ({ label, score }) => !state.hiddenTypes.has(label) && score >= (threshold ?? model.thresholds[label]);
  element("result").replaceChildren();
  for (const { text, entities, meta } of records) {
    if (meta) element("result").append(Object.assign(document.createElement("h2"), { textContent: meta.attachment }));
    element("result").append(marked(text, entities.filter(isKept)));
  }
  const count = element("result").querySelectorAll("mark").length;
  element("status").textContent = `${count || "No"} ${count === 1 ? "entity" : "entities"}`;
}

// Entities may nest, but never cross. Their offsets count code points, which JavaScript's strings do not.
function marked(text, entities) {
  const characters = Array.from(text);
  const whole = document.createDocumentFragment();
  const open = [{ node: whole, end: characters.length }];
  let position = 0;
  const writeUpTo = (end) => {
    open.at(-1).node.append(characters.slice(position, end).join(""));
    position = end;
  };
  const closeBefore = (start) => {
    for (; open.length > 1 && open.at(-1).end <= start; open.pop()) writeUpTo(open.at(-1).end);
    writeUpTo(start);
  };
  for (const { start, end, label, score, page } of entities.sort((a, b) => a.start - b.start || b.end - a.end)) {
    closeBefore(start);
    const node = coloured("mark", label);
    node.dataset.tag = `${label}\u00a0${score.toFixed(2)}${page ? `\u00a0p.\u00a0${page}` : ""}`;
    open.at(-1).node.append(node);
    open.push({ node, end });
  }
  closeBefore(characters.length);
  return whole;
}

element("ask").addEventListener("submit", (event) => {
  event.preventDefault();
  if (element("text").value) element("file").value = "";
  refresh(element("file").files[0] ?? element("text").value);
});
element("file").addEventListener("change", (event) => refresh(event.target.files[0] ?? ""));
element("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  state.token = element("token").value.replace(/[^!-~]/g, "");
  element("text").focus();
  refresh(element("file").files[0] ?? element("text").value);
});
element("text").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) element("ask").requestSubmit();
});
element("nested").addEventListener("change", () => state.records.length && refresh(state.input));
element("threshold").addEventListener("input", (event) => {
  state.threshold = event.target.valueAsNumber;
  show();
});
element("reset").addEventListener("click", () => {
  state.threshold = null;
  show();
});
refresh("");
