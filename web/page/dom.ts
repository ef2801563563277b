/** Names of files and classes are only ever set as text. */

export function byId<Element extends HTMLElement = HTMLElement>(id: string): Element {
  return document.getElementById(id) as Element;
}

/** An element with nothing to say is hidden. */
export function say(id: string, text: string | false | undefined): void {
  Object.assign(byId(id), { textContent: text || "", hidden: !text });
}

export function list(id: string, lines: string[]): void {
  const item = (textContent: string) =>
    Object.assign(document.createElement("li"), { textContent });
  byId(id).replaceChildren(...lines.map(item));
  byId(id).hidden = !lines.length;
}

/** A long class name may then wrap at its underscores, and not inside a word. */
export function nameIn(element: Element, name: string): void {
  const words = name.split(/(?<=[_/])(?![_/])/);
  element.replaceChildren(...words.flatMap((word) => [word, document.createElement("wbr")]));
}
