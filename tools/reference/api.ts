// The reference of the kinds, from their schemas.
import type { JsonSchema } from '../../apis/crd.ts';
import { buildOpenApiSchema } from '../../apis/definition.ts';
import type { Kind } from '../../apis/kind.ts';
import { KINDS } from '../../apis/kinds.ts';
import { apiVersionOf } from '../../apis/kubernetes.ts';
import { markdownTable, page } from './markdown.ts';

export function apiReference(): string {
  const intro = 'Every kind is cluster-scoped. [Condition reasons](reasons.md) explains `status.conditions`.';
  return page('# API reference', intro, ...KINDS.flatMap(sectionOf));
}

function sectionOf(kind: Kind): string[] {
  const schema = buildOpenApiSchema(kind);
  const rows = rowsOf(schema, '').filter(([field]) => !/^`(apiVersion|kind|metadata)`/.test(field ?? ''));
  return [
    `## ${kind.kind}`,
    `\`${apiVersionOf(kind)}\`. ${schema.description ?? ''}`,
    markdownTable(['Field', 'Type', 'Default', 'Meaning'], rows),
  ];
}

function rowsOf(schema: JsonSchema, prefix: string): string[][] {
  return Object.entries(schema.properties ?? {}).flatMap(([name, field]) => {
    const path = prefix + name;
    const fallback = field.default === undefined ? '' : `\`${JSON.stringify(field.default)}\``;
    const row = [
      `\`${path}\``,
      typeOf(field),
      schema.required?.includes(name) ? 'required' : fallback,
      field.description ?? '',
    ];
    const inner = name === 'conditions' ? [] : rowsOf(field.items ?? field, field.items ? `${path}[].` : `${path}.`);
    const onlyGroups = inner.length > 0 && field.description === undefined;
    return onlyGroups ? inner : [row, ...inner];
  });
}

function typeOf(field: JsonSchema): string {
  if (field.enum) return field.enum.map((value) => `\`${JSON.stringify(value).replaceAll('"', '')}\``).join(', ');
  if (field.items) return `list of ${typeOf(field.items)}`;
  return typeof field.additionalProperties === 'object' ? 'map' : (field.type ?? 'any');
}
