export type LogFields = Readonly<Record<string, unknown>>;

/** What the packages need of a logger. `cmd` supplies it. */
export interface Logger {
  debug(message: string, fields?: LogFields): void;
  info(message: string, fields?: LogFields): void;
  warn(message: string, fields?: LogFields): void;
  error(message: string, fields?: LogFields): void;
}

export const SILENT: Logger = { debug() {}, info() {}, warn() {}, error() {} };
