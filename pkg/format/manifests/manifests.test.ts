import { mkdir, mkdtemp, rm, symlink, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { expect } from 'chai';
import { z } from 'zod';
import { FAMILIES } from '../../../apis/family.ts';
import type { KubeObject } from '../../../apis/kubernetes.ts';
import { PROVIDERS } from '../../../apis/package.ts';
import { parseJson } from '../../util/json.ts';
import { parseDocuments } from './document.ts';
import { selectManifests } from './objects.ts';
import { describePosition, throwProblems, type FileProblem } from './problems.ts';
import { readDocuments } from './read.ts';
import { parseStrictly } from './strict.ts';
import fc from 'fast-check';

const HEAD = 'apiVersion: pkg.crossplane.io/v1\nkind: Provider\n';
const FAMILY = 'apiVersion: xfam.dev/v1alpha1\nkind: ProviderFamily\nmetadata: {name: aws}\n';
const text = (name: string) => `${HEAD}metadata:\n  name: ${name}\nspec:\n  package: r.io/o/p:v1\n`;
const object = (name: string) => ({
  apiVersion: 'pkg.crossplane.io/v1',
  kind: 'Provider',
  metadata: { name },
  spec: { package: 'r.io/o/p:v1' },
});
const select = (content: string | Uint8Array) =>
  selectManifests<KubeObject>(parseDocuments('f.yaml', content), [PROVIDERS, FAMILIES]);
const lines = (problems: readonly FileProblem[]) => problems.map((p) => `${describePosition(p)}: ${p.message}`);

describe('files as people write them', () => {
  const clean = `${text('a')}---\n${text('b')}`;
  const both = [object('a'), object('b')];
  const exported = (name: string) => ({
    ...object(name),
    metadata: {
      name,
      namespace: 'ignored',
      uid: 'u',
      resourceVersion: '7',
      creationTimestamp: null,
      finalizers: ['xfam.dev/protect-objects'],
      annotations: { 'kubectl.kubernetes.io/last-applied-configuration': '{}', 'state.xfam.dev/automatic': 'x' },
    },
    status: { conditions: [{ type: 'Healthy' }], later: 1 },
  });
  const forms: Record<string, string | Uint8Array> = {
    'several documents': clean,
    'comments and empty documents': `# top\n---\n---\n${text('a')}--- # next\n# nothing\n---\n${text('b')}...\n---\n`,
    CRLF: clean.replaceAll('\n', '\r\n'),
    'CR alone': clean.replaceAll('\n', '\r'),
    'byte-order marks of joined files': `\ufeff${text('a')}---\n\ufeff${text('b')}`,
    'UTF-16 from PowerShell': Buffer.from(`\ufeff${clean.replaceAll('\n', '\r\n')}`, 'utf16le'),
    'UTF-16 without a mark': Buffer.from(clean, 'utf16le'),
    'big-endian UTF-16': Buffer.from(`\ufeff${clean}`, 'utf16le').swap16(),
    'big-endian UTF-16 without a mark': Buffer.from(clean, 'utf16le').swap16(),
    'Latin-1 in a comment': Buffer.from(`# caf\xe9\n${clean}`, 'latin1'),
    'a List in JSON with tabs': JSON.stringify({ apiVersion: 'v1', kind: 'List', items: both }, undefined, '\t'),
    'a JSON array': JSON.stringify(both),
    'JSON objects in a row': both.map((item) => JSON.stringify(item, undefined, 2)).join('\n'),
    'kubectl get output': JSON.stringify({ apiVersion: 'v1', kind: 'List', items: ['a', 'b'].map(exported) }),
    'anchors and merge keys': `kind: List\nitems:\n- &a ${JSON.stringify(object('a'))}\n- <<: *a\n  metadata: {name: b}\n`,
    'fields with no value': clean.replace('spec:', '  labels:\nspec:\n  packagePullSecrets:'),
    'the same object twice': `${clean}---\n${text('a')}`,
  };
  for (const [form, content] of Object.entries(forms)) {
    it(`reads ${form}`, () => {
      const { manifests, problems } = select(content);
      expect(problems).to.deep.equal([]);
      expect(manifests.map(({ written }) => written)).to.deep.equal(both);
    });
  }

  it('reads scalars as Kubernetes does', () => {
    const [document] = parseDocuments(
      'f',
      '[yes, Off, n, "no", 010, 0x1F, 1_000, 1e3, 1.20, 2024-01-01, 1:30, =, ~, !!str 1]',
    ).documents;
    const expected = [true, false, false, 'no', 8, 31, 1000, 1000, 1.2, '2024-01-01', '1:30', '=', null, '1'];
    expect(document?.value).to.deep.equal(expected);
  });

  it('reads any JSON as the JSON parser does', () => {
    const property = fc.property(fc.dictionary(fc.string(), fc.jsonValue({ stringUnit: 'grapheme' })), (value) => {
      const json = JSON.stringify({ value }, undefined, 1);
      expect(parseDocuments('f', json).documents.map((document) => document.value)).to.deep.equal([parseJson(json)]);
    });
    fc.assert(property, { seed: 9, numRuns: 100 });
  });

  it('skips unrelated documents, namesakes included', () => {
    const others = ['notification.toolkit.fluxcd.io/v1', 'meta.pkg.crossplane.io/v1'].map(
      (apiVersion) => `apiVersion: ${apiVersion}\nkind: Provider\n`,
    );
    const result = select(
      [...others, 'apiVersion: pkg.crossplane.io/v1\nkind: Function\n', 'replicas: 1\n'].join('---\n'),
    );
    expect([result.problems.length, result.manifests.length, result.skipped.length]).to.deep.equal([0, 0, 4]);
  });
});

describe('mistakes in a file', () => {
  const a = text('a');
  const bomb = Array.from({ length: 9 }, (_, i) => `k${i + 1}: &k${i + 1} [${`*k${i},`.repeat(9)}]`).join('\n');
  const cases: Record<string, [string | Uint8Array, RegExp]> = {
    'a misspelt field': [a.replace('package:', 'pakcage:'), /:6: Unknown field spec.pakcage. Did you mean "package"/],
    'a shortened field': [`${a}  pullPolicy: Always\n`, /:7: .* Did you mean "packagePullPolicy"/],
    'an unknown field': [`${a}  colour: red\n`, /:7: Unknown field spec.colour. The fields here are package, /],
    'a field indented too little': [a.replace('  package', 'package'), /:6: .* Did you mean spec.package\?/],
    'a version read as a number': [
      `${FAMILY}spec:\n  package: r.io/p-{service}\n  version: 1.20\n  services: [s3]\n`,
      /:6: spec.version must be text, but YAML reads 1.20 as the number 1.2. Put it in quotes: "1.20"/,
    ],
    'a label read as a boolean': [a.replace('spec:', '  labels: {x: no}\nspec:'), /:5: .* reads no as false/],
    'a quoted boolean': [`${a}  skipDependencyResolution: "true"\n`, /:7: .* Remove the quotes/],
    'a missing field': [`${HEAD}metadata: {name: a}\nspec: {}\n`, /:4: spec.package is missing/],
    'a misspelt kind': [a.replace('Provider', 'Provder'), /:2: Unknown kind "Provder". Did you mean "Provider"/],
    'a kind in full-width letters': [a.replace('Provider', 'Ｐｒｏｖｉｄｅｒ'), /:2: .* Did you mean "Provider"/],
    'a group cut short': [a.replace('pkg.', ''), /:1: .* Did you mean "pkg.crossplane.io\/v1"/],
    'a code fence': [`\`\`\`yaml\n${a}`, /:1: This is a Markdown code fence/],
    'a // comment': [`// providers\n${JSON.stringify(object('a'), undefined, 2)}`, /:1: .* Start a comment with #/],
    'a no-break space': [a.replace('kind: ', 'kind:\u00a0'), /:2: This line has a no-break space/],
    'a misspelt group': [a.replace('crossplane', 'crosplane'), /:1: .* Did you mean "pkg.crossplane.io\/v1"/],
    'another version': [a.replace('/v1', '/v1beta1'), /:1: .* Did you mean "pkg.crossplane.io\/v1"/],
    'a misspelt apiVersion key': [a.replace('apiVersion', 'apiversion'), /:1: .* Did you mean "apiVersion"/],
    'a bad name': [text('My_Provider'), /:4: .* Did you mean "my-provider"/],
    'a key given twice': [`${a}  package: r.io/o/p:v2\n`, /:7: "package" is given twice, here and on line 6/],
    'an object given twice': [`${a}---\n${a.replace(':v1', ':v2')}`, /:8: Provider a is also at f.yaml:1/],
    'a tab': [a.replace('  name', '\tname'), /:4: .* Indent with spaces/],
    'an alias without an anchor': [`${a}  commonLabels: *labels\n`, /:7: \*labels names no anchor/],
    'aliases that multiply': [`k0: &k0 [x]\n${bomb}`, /aliases of this document cannot be expanded/],
    'an alias inside itself': ['a: &a [*a]', /aliases of this document cannot be expanded/],
    'a template': [text('{{ .Values.name }}'), /:4: This looks like a template/],
    'Latin-1 in a value': [Buffer.from(`${a}  commonAnnotations: {a: \xe9}\n`, 'latin1'), /:7: .* not UTF-8/],
    'a mistake behind a merge key': [`${a}  <<: {revisionHistoryLimit: few}\n`, /:7: .* must be a number, not "few"/],
    'a mistake in the second JSON object': [
      [object('a'), { ...object('b'), spek: 1 }].map((item) => JSON.stringify(item)).join('\n'),
      /:2: Unknown field spek/,
    ],
  };
  for (const [mistake, [content, expected]] of Object.entries(cases)) {
    it(`points to ${mistake}`, () => {
      const found = lines(select(content).problems);
      expect(found).to.have.length(1);
      expect(found[0]).to.match(expected);
    });
  }

  it('reports every problem in one error', () => {
    const { problems } = select(`a: [\n---\n${a}  colour: red\n  revisionHistoryLimit: x\n`);
    expect(() => throwProblems(problems)).to.throw(/^3 problems:\n {2}f.yaml:2: .*\n {2}f.yaml:9: .*\n {2}f.yaml:10: /);
  });

  it('explains the closest choice of a union', () => {
    const schema = z.object({ items: z.array(z.union([z.string(), z.strictObject({ name: z.string() })])) });
    const { documents } = parseDocuments('f', 'items:\n- a\n- nmae: b\n- name: 3\n');
    expect(lines(documents.flatMap((document) => parseStrictly(document, schema).problems))).to.deep.equal([
      'f:3: Unknown field items[1].nmae. Did you mean "name"?',
      'f:4: items[2].name must be text, but YAML reads 3 as the number 3. Put it in quotes: "3".',
    ]);
  });
});

describe('readDocuments', () => {
  let folder = '';
  before(async () => {
    folder = await mkdtemp(join(tmpdir(), 'xfam-manifests-'));
    await Promise.all(['inner', '.git', 'empty'].map((name) => mkdir(join(folder, name))));
    const files = {
      'b.yaml': 'b: 1',
      'inner/c.YML': 'c: 1',
      'a.json': '{"a": 1}',
      '.git/d.yaml': 'd: 1',
      'README.md': 'e',
    };
    await Promise.all(Object.entries(files).map(([name, content]) => writeFile(join(folder, name), content)));
    await symlink(folder, join(folder, 'inner/loop'));
  });
  after(() => rm(folder, { recursive: true }));

  it('reads folders at any depth, each file once, and standard input', async () => {
    const read = await readDocuments([folder, join(folder, 'b.yaml'), '-'], Readable.from([Buffer.from('piped')]));
    expect(read.problems).to.deep.equal([]);
    expect(read.documents.map(({ value }) => value)).to.deep.equal([{ a: 1 }, { b: 1 }, { c: 1 }, 'piped']);
  });

  it('names every path that gives nothing', async () => {
    const { problems } = await readDocuments([join(folder, 'missing'), join(folder, 'empty')]);
    expect(problems.map(({ message }) => message)).to.deep.equal([
      'There is no such file or folder.',
      'This folder has no .yaml, .yml or .json file.',
    ]);
  });
});
