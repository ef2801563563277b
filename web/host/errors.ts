/** An error that the host raises on purpose. Its message gives the cause and the remedy. */
export class GapEdgeError extends Error {}

/** A bundle or model that is damaged, unsafe or not for this host. */
export class BundleError extends GapEdgeError {}

/** Photos or settings that cannot be used as given. */
export class InputError extends GapEdgeError {}

/** ONNX Runtime itself is missing or cannot start. */
export class EngineError extends GapEdgeError {}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
