// Making elements. Text only ever enters the page as text nodes, so no name in the data is read as markup.

export function make(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

export function button(action, attributes, ...children) {
  const element = make("button", { type: "button", ...attributes }, ...children);
  element.addEventListener("click", action);
  return element;
}

export function swatch(colour) {
  return make("span", { class: "swatch", style: `background: ${colour}` });
}

export const byId = (id) => document.getElementById(id);
