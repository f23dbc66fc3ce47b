// Converts a parsed YAML document to plain data. The library's own conversion is not used, because it limits the
// number of aliases but not their expanded size, and converts a merged mapping again at each merge.
import * as yaml from 'yaml';
import { LimitError } from '../../util/limits.ts';
import { YAML_LIMITS, type AliasCounter } from '../../util/yaml/limits.ts';

/** Resolves aliases and merge keys. An alias shares its anchor's object, so the result must not be mutated. */
export function toPlainValue(tree: yaml.Document, aliases: AliasCounter): unknown {
  const anchors = new Map<string, unknown>();

  function read(node: unknown): unknown {
    if (yaml.isAlias(node)) {
      // The alias is inside its own anchor, so expanding it would never end.
      if (!anchors.has(node.source)) throw new LimitError(YAML_LIMITS.nesting);
      aliases.add(anchors.get(node.source));
      return anchors.get(node.source);
    }
    if (!yaml.isScalar(node) && !yaml.isCollection(node)) return null;
    if (node.anchor) anchors.delete(node.anchor);
    const value = yaml.isScalar(node) ? node.value : yaml.isMap(node) ? mapping(node) : node.items.map(read);
    if (node.anchor) anchors.set(node.anchor, value);
    return value;
  }

  /** A mapping's own keys override merged keys, and an earlier merge overrides a later one. */
  function mapping({ items }: yaml.YAMLMap): object {
    const fields = new Map<string, unknown>();
    for (const { key, value } of items) {
      if (!isMergeKey(key)) {
        fields.set(String(read(key)), read(value));
        continue;
      }
      for (const source of [read(value)].flat()) {
        if (!(source instanceof Object) || Array.isArray(source)) throw new TypeError('<< takes only mappings');
        for (const [name, inner] of Object.entries(source)) if (!fields.has(name)) fields.set(name, inner);
      }
    }
    return Object.fromEntries(fields);
  }

  return read(tree.contents);
}

export function isMergeKey(key: unknown): boolean {
  return yaml.isScalar(key) && key.source === '<<' && key.type === 'PLAIN';
}
