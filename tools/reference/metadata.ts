// The reference of labels, annotations and finalizers, from the doc comments of the constants that hold their keys.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { STATE_PREFIX } from '../../apis/metadata.ts';
import { markdownTable, page } from './markdown.ts';

const KEY_CONSTANT =
  /(?:\/\*\*((?:(?!\*\/)[^])*)\*\/\n)?^(?:export )?const (\w+) = ['`]((?:xfam\.dev\/|\$\{STATE_PREFIX\})[\w-]+)['`];/gm;

export function metadataReference(): string {
  const rows = sourceFiles()
    .flatMap((file) => [...readFileSync(file, 'utf8').matchAll(KEY_CONSTANT)])
    .map(([, comment, constant, key = '']) => {
      if (!comment) throw new Error(`${constant} needs a doc comment that says where ${key} is set and what it means.`);
      return [`\`${key.replace('${STATE_PREFIX}', STATE_PREFIX)}\``, comment.replace(/^\s*\*/gm, '').trim()] as const;
    })
    .sort(([a], [b]) => (a < b ? -1 : 1));
  const table = (isState: boolean) =>
    markdownTable(
      ['Key', 'Meaning'],
      rows.filter(([key]) => key.includes(STATE_PREFIX) === isState),
    );
  return page(
    '# Labels and annotations',
    'The keys that you set or select by. `xfam plan` refuses a manifest with a misspelt or misplaced `xfam.dev/` key.',
    table(false),
    '## State',
    'xfam keeps its state in these keys. Do not edit them or put them in Git, but keep them in a backup.',
    table(true),
  );
}

function sourceFiles(): string[] {
  return ['apis', 'pkg'].flatMap((folder) =>
    readdirSync(folder, { recursive: true, encoding: 'utf8' })
      .filter((name) => name.endsWith('.ts') && !name.endsWith('.test.ts'))
      .map((name) => join(folder, name)),
  );
}
