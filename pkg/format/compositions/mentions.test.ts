import { expect } from 'chai';
import { COMPUTED, MORE_FIELDS } from './body.ts';
import { mentionsIn } from './mentions.ts';

const bucket = { apiVersion: 's3.aws.io/v1beta1', kind: 'Bucket' };
const composition = (spec) => ({ apiVersion: 'apiextensions.crossplane.io/v1', kind: 'Composition', spec });
const step = (input, name = 'function-x') => {
  const typed = input && { apiVersion: 'fn.crossplane.io/v1', kind: 'Input', ...input };
  return composition({ pipeline: [{ step: 'one', functionRef: { name }, input: typed }] });
};
const template = (...lines) => step({ source: 'Inline', inline: { template: lines.join('\n') } });
const LITERAL = 'a = {"apiVersion": "s3.aws.io/v1", "kind": "Bucket"}';
const kcl = (source) => step({ spec: { source } });

describe('the kinds that a manifest mentions', () => {
  const cases = [
    ['an object', bucket, ['Bucket.s3.aws.io']],
    [
      'a list',
      { apiVersion: 'v1', kind: 'List', items: [bucket, step({ resources: [{ base: bucket }] })] },
      ['Bucket.s3.aws.io'],
    ],
    ['an object within another', { apiVersion: 'v1', kind: 'X', spec: { manifest: bucket } }, ['Bucket.s3.aws.io']],
    ['text outside a Composition', { data: { note: 'apiVersion: s3.aws.io/v1\nkind: Bucket' } }, []],
    ['the resources of a Composition', composition({ resources: [{ base: bucket }] }), ['Bucket.s3.aws.io']],
    ['the bases of a pipeline step', step({ resources: [{ base: bucket }] }), ['Bucket.s3.aws.io']],
    [
      'each document of a Go template',
      template(
        '{{- range $i := until 2 }}',
        '---',
        'apiVersion: ec2.aws.io/v1beta1',
        'kind: Subnet',
        '{{- end }}',
        '---',
        'kind: "Role"',
        'apiVersion: "iam.aws.io/v1"',
      ),
      ['Subnet.ec2.aws.io', 'Role.iam.aws.io'],
    ],
    ['a computed version', template('apiVersion: s3.aws.io/{{ $v }}', 'kind: Bucket'), ['Bucket.s3.aws.io']],
    ['a computed kind', template('apiVersion: s3.aws.io/v1', 'kind: {{ .kind }}'), ['*.s3.aws.io']],
    ['a partly computed kind', template('apiVersion: s3.aws.io/v1', 'kind: Bucket{{ .part }}'), ['*.s3.aws.io']],
    ['KCL', kcl('items = [{\n  apiVersion = "rds.aws.io/v1"\n  kind = "Instance"\n}]'), ['Instance.rds.aws.io']],
    ['Python', step({ script: 'add({"apiVersion": "sqs.aws.io/v1", "kind": "Queue"})' }), ['Queue.sqs.aws.io']],
    ['a function that composes nothing', step(undefined, 'function-auto-ready'), []],
    ['a pipeline of the wrong shape', composition({ pipeline: 'none', resources: 7 }), []],
    ['a value that is no object', 'text', []],
    ['a function with no input', step(undefined), [], 'the input of function-x names no kind'],
    ['a computed group', template('apiVersion: {{ $s }}.aws.io/v1', 'kind: Queue'), [], 'computes an apiVersion'],
    ['a variable for apiVersion', kcl('{\n apiVersion = chosen\n kind = "Queue"\n}'), [], 'computes an apiVersion'],
    [
      'a concatenated apiVersion',
      kcl(`${LITERAL}\nb = {apiVersion = g + "/v1"}`),
      ['Bucket.s3.aws.io'],
      'computes an apiVersion',
    ],
    [
      'an imported KCL schema',
      kcl(`import models.s3.v1 as s3\nq = s3.Queue {}\n${LITERAL}`),
      ['Bucket.s3.aws.io'],
      'imports models',
    ],
    [
      'an imported Python model',
      step({ script: `from .model.sqs import v1\n${LITERAL}` }),
      ['Bucket.s3.aws.io'],
      'imports .model',
    ],
    [
      'an imported CUE module',
      step({ export: { value: `import (\n s "example.org/s3"\n)\n${LITERAL}` } }),
      ['Bucket.s3.aws.io'],
      'imports example.org',
    ],
    ['KCL with the standard library', kcl(`import regex\n${LITERAL}`), ['Bucket.s3.aws.io']],
    [
      "the composite's own apiVersion",
      template(
        'apiVersion: {{ .observed.composite.resource.apiVersion }}',
        '---',
        'apiVersion: s3.aws.io/v1',
        'kind: Bucket',
      ),
      ['Bucket.s3.aws.io'],
    ],
    [
      'objects from the composite',
      template('apiVersion: s3.aws.io/v1', 'kind: Bucket', '---', '{{ toYaml $extra }}'),
      ['Bucket.s3.aws.io'],
      'prints whole objects',
    ],
    [
      'a patched kind',
      step({ resources: [{ base: bucket, patches: [{ toFieldPath: 'kind' }] }] }),
      ['Bucket.s3.aws.io'],
      'a patch sets',
    ],
    ['an unknown function that names one kind', step({ like: bucket }), ['Bucket.s3.aws.io'], 'may compose more'],
    ['templates in files', step({ source: 'FileSystem', fileSystem: { dirPath: '/t' } }), [], 'not in the Composition'],
    [
      'code in a registry, with a kind among its parameters',
      step({ spec: { source: 'oci://registry.example.com/acme/network', params: { extra: bucket } } }),
      ['Bucket.s3.aws.io'],
      'not in the Composition',
    ],
  ];
  for (const [name, manifest, kinds, why] of cases) {
    it(`${why ? 'says what it cannot read in' : 'reads'} ${name}`, () => {
      const { mentions, unread } = mentionsIn(manifest, 'Composition net');
      expect([...new Set(mentions.map(({ kind = '*', group }) => `${kind}.${group}`))]).to.deep.equal(kinds);
      expect(unread).to.have.length(why ? 1 : 0);
      if (why) expect(unread[0]).to.include('Composition net, step one: ').and.include(why);
    });
  }
});

describe('the fields that a Composition writes', () => {
  const more = { [MORE_FIELDS]: COMPUTED };
  const patched = (...patches) => ({
    patchSets: [{ name: 'common', patches: [{ fromFieldPath: 'spec.region' }] }],
    resources: [{ base: { ...bucket, spec: { acl: 'private', rules: [{ id: 1 }] } }, patches }],
  });
  const head = ['apiVersion: s3.aws.io/v1beta1', 'kind: Bucket', 'spec:'];
  const cases = [
    [
      'a base, a patch set and patches',
      step(
        patched(
          { type: 'PatchSet', patchSetName: 'common' },
          { type: 'CombineFromComposite', toFieldPath: 'spec.rules[0].tags[example.org/team]' },
          { type: 'ToCompositeFieldPath', fromFieldPath: 'status.id', toFieldPath: 'spec.id' },
        ),
      ),
      { acl: 'private', region: COMPUTED, rules: [{ id: 1, tags: { 'example.org/team': COMPUTED } }] },
    ],
    [
      'a patch of a whole mapping',
      composition(patched({ fromFieldPath: 'spec.parameters', toFieldPath: 'spec' })),
      { acl: 'private', rules: [{ id: 1 }], ...more },
    ],
    [
      'both branches of a Go template',
      template(
        '{{ $x := dict "a" 1 }}',
        ...head,
        '  {{- if $x }}',
        '  acl: "{{ $x }}-a"',
        '  {{- else }}',
        '  size: 3',
        '  {{- end }}',
        '  tags: {{ toYaml $x | nindent 4 }}',
        '  {{ toYaml $x }}',
      ),
      { acl: COMPUTED, size: 3, tags: COMPUTED, ...more },
    ],
    [
      'a Go template with delimiters of its own',
      step({
        delims: { left: '[[', right: ']]' },
        inline: { template: [...head, '[[- if $x ]]', '  acl: [[ $x ]]', '  ids: [1]', '[[ end ]]'].join('\n') },
      }),
      { acl: COMPUTED, ids: [1] },
    ],
    [
      'KCL',
      kcl(
        'items = [{\n apiVersion = "s3.aws.io/v1beta1"\n kind = "Bucket" # no: more\n spec.acl = "a-${x}"\n' +
          ' spec: {\n  if x == 1: size = 3\n  rules = [{id = r} for r in all]\n  **rest\n }\n} for x in y]',
      ),
      { acl: COMPUTED, size: 3, rules: [{ id: COMPUTED, ...more }], ...more },
    ],
    [
      'Python',
      step({
        script: `add({"apiVersion": "s3.aws.io/v1beta1", "kind": "Bucket", "spec": {'open': False, "n": f(1)}})`,
      }),
      { open: false, n: COMPUTED },
    ],
    ['nothing of a template that is no YAML', template(...head, '  a: [', ' b: 1'), undefined],
  ];
  for (const [name, manifest, spec] of cases) {
    it(`reads ${name}`, () => {
      const { mentions } = mentionsIn(manifest, 'Composition net');
      expect(mentions.map(({ kind, body }) => [kind, body?.spec])).to.deep.equal([['Bucket', spec]]);
    });
  }
});
