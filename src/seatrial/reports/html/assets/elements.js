"use strict";

// Case and model text enters the page only through `el`, as text nodes.
const CONTROLS = /[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;
const TONES = { pass: "good", fixed: "good", fail: "bad", broke: "bad", error: "unsure" };

const byId = (id) => document.getElementById(id);
const number = (count) => count.toLocaleString("en");
const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value ?? null, null, 2));

function printable(text) {
  return text.replace(CONTROLS, (control) => {
    const code = control.charCodeAt(0).toString(16);
    return code.length > 2 ? `\\u${code}` : `\\x${code.padStart(2, "0")}`;
  });
}

// el("p.muted", "text", child, [more], { title: "a property" }). Null and false are skipped.
function el(selector, ...parts) {
  const [name, ...classes] = selector.split(".");
  const element = document.createElement(name);
  if (classes.length) element.className = classes.join(" ");
  for (const part of parts.flat(Infinity)) {
    if (part === null || part === undefined || part === false) continue;
    if (part instanceof Node) element.append(part);
    else if (typeof part === "object") Object.assign(element, part);
    else element.append(printable(String(part)));
  }
  return element;
}

const badge = (state) => el(`span.badge.${TONES[state] ?? "plain"}`, state);

function menu(label, options, value, choose) {
  const items = options.map(([key, text]) => el("option", text, { value: key }));
  const select = el("select", items, { ariaLabel: label, onchange: () => choose(select.value) });
  select.value = value;
  return select;
}
