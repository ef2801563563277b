/** Does one task, off the page's thread. The page stops it by ending the worker. */

import { GapEdgeError, messageOf } from "../../host/errors.ts";
import type { Reply, Tasks } from "../messages.ts";
import { adapt } from "./adapt.ts";
import { openBundle, openModel } from "./open.ts";
import { read } from "./read-ahead.ts";

const TASKS: Tasks = { openBundle, openModel, read, adapt };
const reply = (message: Reply) => postMessage(message);

onmessage = ({ data }: MessageEvent<{ task: keyof Tasks; argument: never }>) =>
  TASKS[data.task](data.argument, reply).then(
    (value) => reply({ kind: "done", value }),
    (error) => reply({ kind: "failed", message: explain(error) }),
  );

function explain(error: unknown): string {
  if (error instanceof GapEdgeError) return error.message;
  if (error instanceof RangeError) {
    return "The browser ran out of memory. Close other tabs, or choose fewer photos.";
  }
  return `The browser failed (${messageOf(error)}). Reload, or erase everything and start again.`;
}
