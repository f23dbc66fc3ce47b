// Writes the files that are derived from the source. With --check, fails when one is stale instead.
import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { buildCrd } from '../apis/definition.ts';
import { KINDS } from '../apis/kinds.ts';
import { familySchemas } from '../pkg/authoring/source/family-file.ts';
import { toYaml } from '../pkg/util/yaml/emit.ts';
import { deploymentSchemaSource } from './deployment-schema.ts';
import { apiReference } from './reference/api.ts';
import { commandReference } from './reference/commands.ts';
import { metadataReference } from './reference/metadata.ts';
import { plotOf } from './reference/plot.ts';
import { crossplaneVersionReference, gateReference, reasonReference } from './reference/tables.ts';

async function generatedFiles(): Promise<Map<string, string>> {
  const files = new Map([
    ...familySchemas(),
    ['pkg/format/manifests/deployment.generated.ts', deploymentSchemaSource()],
    ['docs/performance.svg', plotOf(await readFile('docs/performance.md', 'utf8'))],
    ['docs/reference/api.md', apiReference()],
    ['docs/reference/commands.md', await commandReference()],
    ['docs/reference/crossplane-versions.md', crossplaneVersionReference()],
    ['docs/reference/gates.md', gateReference()],
    ['docs/reference/labels.md', metadataReference()],
    ['docs/reference/reasons.md', reasonReference()],
  ]);
  for (const kind of KINDS) {
    const text = toYaml(buildCrd(kind), 120);
    files.set(`crds/${kind.group}_${kind.plural}.yaml`, `# Generated from apis/ by \`npm run generate\`.\n${text}`);
  }
  return files;
}

for (const [path, text] of await generatedFiles()) {
  if (!process.argv.includes('--check')) {
    await mkdir(dirname(path), { recursive: true });
    await writeFile(path, text);
  } else if ((await readFile(path, 'utf8').catch(() => '')) !== text) {
    console.error(`${path} is stale. Run: npm run generate`);
    process.exitCode = 1;
  }
}
