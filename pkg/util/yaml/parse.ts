// Parses one document quickly, as Kubernetes reads it and within limits.
import { load, YAMLException, type EventType, type State } from 'js-yaml';
import { messageOf, UserError } from '../errors.ts';
import { enforce, LimitError } from '../limits.ts';
import { AliasCounter, YAML_LIMITS } from './limits.ts';
import { JS_YAML_SCHEMA } from './scalars.ts';

export class YamlError extends UserError {
  override name = 'YamlError';
  readonly reason: string;
  readonly line: number;

  constructor(reason: string, line: number) {
    super(`line ${line} is not valid YAML: ${reason}`);
    this.reason = reason;
    this.line = line;
  }
}

export interface YamlOptions {
  /** The line that the text starts on, for errors. */
  readonly line?: number;
  /** Refuse a repeated key. Otherwise the last one wins. */
  readonly uniqueKeys?: boolean;
}

/** The value of one document; undefined when it is blank or all comments. Throws a YamlError or a LimitError. */
export function parseYaml(text: string, { line = 1, uniqueKeys = false }: YamlOptions = {}): unknown {
  const aliases = new AliasCounter();
  let values = 0;
  const options = {
    schema: JS_YAML_SCHEMA,
    json: !uniqueKeys,
    maxDepth: YAML_LIMITS.nesting.max,
    listener(event: EventType, state: State) {
      if (event !== 'close') return;
      enforce(YAML_LIMITS.values, ++values);
      const isAlias = !state.kind && state.result !== null;
      if (isAlias) aliases.add(state.result);
    },
  };
  try {
    const value = load(text, options) ?? undefined;
    // An alias inside its own anchor is only seen to be endless once that anchor is complete.
    if (aliases.size > 0) new AliasCounter().add(value);
    return value;
  } catch (error) {
    if (error instanceof LimitError) throw error;
    if (!(error instanceof YAMLException)) throw new YamlError(messageOf(error), line);
    if (error.reason.includes('maxDepth')) throw new LimitError(YAML_LIMITS.nesting);
    throw new YamlError(error.reason.slice(0, 200), line + (error.mark?.line ?? 0));
  }
}
