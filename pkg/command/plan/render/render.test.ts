import { expect } from 'chai';
import type { Plan } from '../model.ts';
import { renderMarkdown } from './markdown.ts';
import { renderText } from './text.ts';

/** An upgrade of `size` services, each with 20 changed CRDs. */
function upgrade(size: number, message = 'mind the gap.'): Plan {
  const names = Array.from({ length: size }, (_, index) => `provider-aws-service${index}`);
  const crds = names.flatMap((name) =>
    Array.from({ length: 20 }, (_, index) => ({ name: `kind${index}s.${name}.io`, package: `Provider/${name}` })),
  );
  const load = (pods: number) => ({ pods, memoryBytes: pods * 2 ** 28 });
  return {
    formatVersion: 1,
    cluster: { server: 'https://cluster.example.org', manager: 'xfam' },
    changed: true,
    objects: [
      {
        action: 'update',
        kind: 'ProviderFamily',
        name: 'aws',
        fields: [{ path: 'spec.version', before: '~v1', after: '~v2' }],
      },
    ],
    packages: names.map((name) => ({
      action: 'move',
      kind: 'Provider',
      name,
      from: { reference: `r.io/o/${name}:v1.0.0` },
      to: { reference: `r.io/o/${name}:v2.0.0` },
      reason: 'family aws',
      outcome: 'proceeds',
      reversible: true,
    })),
    crds: crds.map((crd) => ({ ...crd, action: 'change' })),
    schemaChanges: crds.map(({ name, package: key }) => ({
      package: key,
      crd: name,
      code: 'FieldRemoved',
      impact: 'breaking',
      versions: ['v1'],
      description: `spec.size is removed ${message}`,
      touched: { count: 0, names: [] },
    })),
    compositions: [],
    permissions: [],
    pods: names.map((name) => ({ action: 'restart', package: `Provider/${name}`, before: load(1), after: load(1) })),
    totals: {
      crds: { before: crds.length, after: crds.length, budget: 500 },
      runtimes: { before: load(size), after: load(size) },
    },
    notices: names.map((name) => ({ severity: 'warning', code: 'Some', subject: `Provider/${name}`, message })),
  };
}

describe('a plan as text', () => {
  it("fits a whole family's upgrade on one screen", () => {
    const lines = renderText(upgrade(156), { width: 80 }).split('\n');
    expect(lines).to.have.length.below(24);
    expect(lines.filter((line) => line.length > 80)).to.deep.equal([]);
    expect(lines).to.include('~ provider-aws-service0 and 155 more  v1.0.0 → v2.0.0  ~3120  family aws');
    expect(lines).to.include('Pods         156 restarted; memory requests 39 GiB in all');
  });

  it('gives the detail of one topic and one package', () => {
    const text = renderText(upgrade(3), { width: 80, detail: ['schemas', 'provider-aws-service1'] });
    expect(text.match(/^ {2}kind\d+s\..*$/gm)).to.have.length(20);
    expect(text).to.include('kind0s.provider-aws-service1.io').and.not.include('CRDs:');
  });
});

describe('a plan as Markdown', () => {
  it('fits a comment, and says what it left out', () => {
    expect(renderMarkdown(upgrade(156)))
      .to.have.length.below(65_536)
      .and.match(/… \d+ more lines/);
  });

  it("keeps a package's words from being markup", () => {
    const markdown = renderMarkdown(upgrade(1, '<img src=x> [a](b) @team\n```\n# big'));
    expect(markdown).to.include('\\<img src=x\\> \\[a\\](b) @&#8203;team<br>\\`\\`\\`<br># big');
    expect(markdown).to.include('\n````diff\n');
  });
});
