import { mkdir, mkdtemp, readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join, relative } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect } from 'chai';
import { buildCrd } from '../../../apis/definition.ts';
import { PROVIDERS } from '../../../apis/package.ts';
import { crdViolations } from './crd-violations.ts';
import { parseDocuments } from './document.ts';
import { parseFiles, strictProblems } from './files.ts';
import { readDocuments } from './read.ts';

const PROVIDER = 'apiVersion: pkg.crossplane.io/v1\nkind: Provider\nmetadata:\n  name: a\n';
const SPEC = 'spec:\n  package: r.io/o/a:v1\n';
const CONFIG = 'apiVersion: pkg.crossplane.io/v1beta1\nkind: DeploymentRuntimeConfig\nmetadata: {name: a}\n';
const container = (fields: string) =>
  `${CONFIG}spec:\n deploymentTemplate:\n  spec:\n   template:\n    spec:\n     containers:\n     - name: c\n       ${fields}\n`;

async function problemsIn(text: string): Promise<string[]> {
  return (await parseFiles(parseDocuments('f', text))).problems.map(({ line, message }) => `${line}: ${message}`);
}

describe('the files that a command reads', () => {
  const cases: Record<string, [string, RegExp]> = {
    'a policy in lower case': [
      `${PROVIDER}${SPEC}  revisionActivationPolicy: manual\n`,
      /^7: .* Did you mean "Manual"/,
    ],
    'a misspelt way of deletion': [
      `${PROVIDER}  annotations: {xfam.dev/on-delete: orphan}\n${SPEC}`,
      /^5: .* "Orphan"/,
    ],
    'a misspelt annotation': [
      `${PROVIDER}  annotations: {xfam.dev/prnue: disabled}\n${SPEC}`,
      /^5: .* "xfam.dev\/prune"/,
    ],
    'a misspelt label': [`${PROVIDER}  labels: {xfam.dev/manged: 'true'}\n${SPEC}`, /^5: .* "xfam.dev\/managed"/],
    'a label in another domain': [
      `${PROVIDER}  labels: {xfam.io/managed: 'true'}\n${SPEC}`,
      /^5: .* "xfam.dev\/managed"/,
    ],
    'a key that xfam does not have': [`${PROVIDER}  labels: {xfam.dev/protection: x}\n${SPEC}`, /^5: Unknown key/],
    'a label given as an annotation': [
      `${PROVIDER}  annotations: {xfam.dev/managed: 'true'}\n${SPEC}`,
      /^5: .* Move it to metadata.labels/,
    ],
    'an annotation given as a label': [
      `${PROVIDER}  labels: {xfam.dev/on-delete: Orphan}\n${SPEC}`,
      /^5: .* Move it to metadata.annotations/,
    ],
    'a label among the common labels': [
      `${PROVIDER}${SPEC}  commonLabels: {xfam.dev/managed: 'true'}\n`,
      /^7: .* no effect in spec.commonLabels/,
    ],
    'the label on a Configuration': [
      `${PROVIDER.replace('Provider', 'Configuration')}  labels: {xfam.dev/managed: 'true'}\n${SPEC}`,
      /^5: .* no effect on a Configuration/,
    ],
    'a misspelt key on an XRD': [
      'apiVersion: apiextensions.crossplane.io/v1\nkind: CompositeResourceDefinition\nmetadata: {annotations: {xfam.dev/ondelete: Delete}}',
      /^3: .* "xfam.dev\/on-delete"/,
    ],
    'a managed resource that says Kind': ['apiVersion: s3.aws.io/v1\nKind: Bucket\n', /^2: Unknown field Kind/],
    'a package without its type': [`metadata: {name: a}\n${SPEC}`, /^1: apiVersion is missing/],
    'a package with a scheme': [`${PROVIDER}spec:\n  package: https://r.io/o/a:v1\n`, /^6: .* leave out the scheme/],
    "a misspelt field of a pod's template": [container('resoruces: {}'), /^11: .* Did you mean "resources"/],
    'a number for an environment variable': [container('env: [{name: A, value: 1}]'), /^11: .* Put it in quotes/],
  };
  for (const [mistake, [text, expected]] of Object.entries(cases)) {
    it(`point to ${mistake}`, async function () {
      this.timeout(20_000);
      const problems = await problemsIn(text);
      expect(problems).to.have.length(1);
      expect(problems[0]).to.match(expected);
    });
  }

  it('may have every xfam.dev/ key that the API package declares', async () => {
    const folder = new URL('../../../apis/', import.meta.url);
    const sources = await Promise.all((await readdir(folder)).map((name) => readFile(new URL(name, folder), 'utf8')));
    const keys = [...sources.join().matchAll(/const (?!\w+_FINALIZER|GUARD_)(\w+) = '(xfam\.dev\/[\w-]+)'/g)];
    expect(keys).to.have.length.above(15);
    for (const [, name, key] of keys) {
      const field = name.endsWith('_LABEL') ? 'labels' : 'annotations';
      const value = key.endsWith('on-delete') ? 'Orphan' : 'true';
      expect(await problemsIn(`${PROVIDER}  ${field}: {${key}: '${value}'}\n${SPEC}`)).to.deep.equal([]);
    }
  });

  it('may give a quantity or a port as a number', async () => {
    expect(
      await problemsIn(container('resources: {limits: {cpu: 1}}\n       livenessProbe: {httpGet: {port: 80}}')),
    ).to.deep.equal([]);
  });

  it('are searched further after one mistake in an object', async () => {
    expect(await problemsIn(`${PROVIDER}spec:\n  package: https://a\n  revisionHistoryLimit: x\n`)).to.have.length(2);
  });

  it('in examples/manifests have no problem', async () => {
    const files = await parseFiles(
      await readDocuments([fileURLToPath(new URL('../../../examples/manifests', import.meta.url))]),
    );
    expect(files.problems).to.deep.equal([]);
    expect(files.manifests).to.have.length.above(3);
  });
});

describe('a repository with more than manifests', () => {
  let root = '';
  beforeEach(async () => (root = await mkdtemp(join(tmpdir(), 'xfam-files-'))));
  afterEach(() => rm(root, { recursive: true }));

  async function read(files) {
    for (const [path, text] of Object.entries({ 'platform/a.yaml': PROVIDER + SPEC, ...files })) {
      await mkdir(dirname(join(root, path)), { recursive: true });
      await writeFile(join(root, path), text);
    }
    return parseFiles(await readDocuments([root]));
  }
  const names = (items) => items.map(({ file }) => relative(root, file));

  it("is read in spite of charts, fragments and other tools' files", async () => {
    const files = await read({
      'chart/Chart.yaml': 'apiVersion: v2\nname: app\n',
      'chart/values.yaml': 'kind: Deployment\nspec: {replicas: 1}\n',
      'chart/templates/map.yaml': 'apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Release.Name }}\n',
      'chart/templates/provider.yaml': `${PROVIDER}spec:\n  package: "{{ .Values.image }}"\n`,
      'fragment.yaml': 'spec: {syncPolicy: {}}\n',
      'list.yaml': '- one\n- two\n',
      'tsconfig.json': '// settings\n{"a": 1,\n',
      'app/base/kustomization.yaml': 'resources: [map.yaml, https://example.org/app.yaml]\n',
      'app/base/map.yaml': 'apiVersion: v1\nkind: ConfigMap\ndata: {a: b, a: c}\n',
      'app/prod/kustomization.yaml': 'resources: [../base]\nnamePrefix: prod-\n',
    });
    expect([strictProblems(files), files.manifests.length, files.unrendered]).to.deep.equal([[], 1, []]);
    expect(names(files.skippedFiles)).to.have.length(4);
    expect(names(files.skippedFiles.filter((one) => one.usesCrossplane))).to.deep.equal([
      'chart/templates/provider.yaml',
    ]);
  });

  it('still has an error for a broken package or managed resource', async () => {
    const { problems } = await read({
      'b.yaml': `${PROVIDER}spec:\n\tpackage: r.io/o/b:v1\n`,
      'c.yaml': 'apiVersion: s3.aws.io/v1\nkind: Bucket\nspec:\n  forProvider: [\n',
    });
    expect(names(problems)).to.deep.equal(['b.yaml', 'c.yaml']);
  });

  it('has overlays and variants of packages, which stop only a command that needs the exact objects', async () => {
    const variants = await read({ 'staging/a.yaml': PROVIDER + SPEC.replace('v1', 'v2') });
    expect([variants.problems, names(strictProblems(variants))]).to.deep.equal([[], ['staging/a.yaml']]);
    const variable = await read({
      'terraform/b.yaml': PROVIDER + SPEC.replace('v1', '${version}'),
      'staging/a.yaml': '',
    });
    expect(variable.problems).to.deep.equal([]);
    expect(strictProblems(variable)[0].message).to.include('has a variable');
    const overlay = await read({
      'prod/kustomization.yaml': 'resources: [../platform]\npatches: [{path: manual.yaml}]\n',
      'prod/manual.yaml': `${PROVIDER}spec: {revisionActivationPolicy: Manual}\n`,
    });
    expect([overlay.problems, names(strictProblems(overlay))]).to.deep.equal([[], ['prod/kustomization.yaml']]);
  });
});

describe("a manifest and a cluster's CRD", () => {
  const withSpec = (spec) => {
    const crd = buildCrd(PROVIDERS);
    Object.assign(crd.spec.versions[0].schema.openAPIV3Schema.properties, { spec });
    return crd;
  };
  const properties = { package: { type: 'string' }, controllerConfigRef: { type: 'object' } };
  const legacy = 'spec:\n  package: acme/a\n  controllerConfigRef: {name: a}\n';
  const cases = [
    ['Crossplane 1 takes short names and ControllerConfigs', legacy, withSpec({ properties }), []],
    [
      'xfam takes neither',
      legacy,
      buildCrd(PROVIDERS),
      [/^6: spec.package must name a registry/, /^7: .* doctor --fix/],
    ],
    ['a field is too new', `${SPEC}  commonAnnotations: {a: b}\n`, withSpec({ properties }), [/^7: .* has no field/]],
    ['a required field is missing', SPEC, withSpec({ properties, required: ['other'] }), [/^5: spec.other is missing/]],
  ];
  for (const [name, spec, crd, expected] of cases) {
    it(name, async () => {
      const { manifests, problems } = await parseFiles(parseDocuments('f', PROVIDER + spec));
      const found = crdViolations(manifests[0], crd).map(({ line, message }) => `${line}: ${message}`);
      expect([problems, found.length]).to.deep.equal([[], expected.length]);
      expected.forEach((pattern, at) => expect(found[at]).to.match(pattern));
    });
  }
});
