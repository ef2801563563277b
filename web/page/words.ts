export function percent(share: number): string {
  return `${Math.round(100 * share)}%`;
}

export function count(number: number): string {
  return number.toLocaleString("en");
}

export function counted(number: number, noun: string): string {
  return `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
}
