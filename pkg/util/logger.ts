export type LogFields = Readonly<Record<string, unknown>>;

/** A structured logger. `cmd/` creates it and passes it in. */
export interface Logger {
  debug(message: string, fields?: LogFields): void;
  info(message: string, fields?: LogFields): void;
  warn(message: string, fields?: LogFields): void;
  error(message: string, fields?: LogFields): void;
}

export const SILENT: Logger = { debug() {}, info() {}, warn() {}, error() {} };

/** Writes one line of JSON for each entry. `time`, `level` and `message` come first, and no field replaces them. */
export function jsonLogger(stream: NodeJS.WritableStream, debug: boolean): Logger {
  const at = (level: keyof Logger) => (message: string, fields?: LogFields) => {
    if (level === 'debug' && !debug) return;
    const head = { time: new Date().toISOString(), level, message };
    stream.write(`${JSON.stringify({ ...head, ...fields, ...head })}\n`);
  };
  return { debug: at('debug'), info: at('info'), warn: at('warn'), error: at('error') };
}
