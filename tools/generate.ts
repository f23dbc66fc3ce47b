// Writes the files that are derived from the source. With --check, fails when one is stale instead.
import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import yaml from 'js-yaml';
import { definitionOf } from '../apis/definition.ts';
import { KINDS } from '../apis/kinds.ts';

function generatedFiles(): Map<string, string> {
  const files = new Map<string, string>();
  for (const kind of KINDS) {
    const text = yaml.dump(definitionOf(kind), { lineWidth: 120, noRefs: true });
    files.set(`crds/${kind.group}_${kind.plural}.yaml`, `# Generated from apis/ by \`npm run generate\`.\n${text}`);
  }
  return files;
}

for (const [path, text] of generatedFiles()) {
  if (!process.argv.includes('--check')) {
    await mkdir(dirname(path), { recursive: true });
    await writeFile(path, text);
  } else if ((await readFile(path, 'utf8').catch(() => '')) !== text) {
    console.error(`${path} is stale. Run: npm run generate`);
    process.exitCode = 1;
  }
}
