import type { News } from "../messages.ts";

/** Reports each whole percent once, so that quick steps do not flood the page. Says if it did. */
export function phase(name: string, tell: (news: News) => void): (fraction: number) => boolean {
  let shown = -1;
  return (fraction) => {
    const percent = Math.floor(100 * fraction);
    if (percent === shown) return false;
    tell({ kind: "progress", phase: name, fraction: percent / 100 });
    shown = percent;
    return true;
  };
}
