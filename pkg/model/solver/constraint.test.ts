import { readFileSync } from 'node:fs';
import { expect } from 'chai';
import { parseConstraint, parseVersion, parseReleaseTag, satisfies } from './constraint.ts';
import { meets } from './requirement.ts';
import fc from 'fast-check';

function verdict(constraint: string, version: string): boolean | 'invalid' {
  return parseConstraint(constraint) && parseVersion(version) ? satisfies(version, constraint) : 'invalid';
}

describe('constraints', () => {
  const table: [constraint: string, version: string, expected: boolean | 'invalid'][] = [
    ['>= v3.1, < v4, != v3.5.0', 'v3.4.0', true],
    ['>= v3.1, < v4, != v3.5.0', 'v3.5.0', false],
    ['>=3.1.0<4.0.0', '3.4.0', 'invalid'],
    ['>=v3.0.0', 'v3.1.0-up.1', false],
    ['>=v3.0.0-0', 'v3.1.0-up.1', true],
    ['>=5.0.0-0 || ^3', '3.1.0-rc.1', false],
    ['v3.2', '3.2.7', true],
    ['>3.2', '3.2.7', false],
    ['<=3.2', '3.2.7', true],
    ['3.1 - 3.3', '3.3.9', true],
    ['^0.4.1', '0.5.0', false],
    ['~>3.2', '3.3.0', false],
    ['>=3', 'v3', true],
    ['>=3', 'stable', 'invalid'],
    ['3 ||', '3.0.0', 'invalid'],
  ];
  for (const [constraint, version, expected] of table) {
    it(`says ${expected} of ${version} under "${constraint}"`, () => {
      expect(verdict(constraint, version)).to.equal(expected);
    });
  }

  it("agrees with every answer measured on Crossplane's library", () => {
    const { versions, answers } = JSON.parse(readFileSync('test/support/constraint-answers.json', 'utf8'));
    const letter = { true: 'y', false: '-', invalid: '?' };
    const own = Object.keys(answers).map((text) => [
      text,
      versions.map((version) => letter[verdict(text, version)]).join(''),
    ]);
    expect(Object.fromEntries(own)).to.deep.equal(answers);
  });

  it('knows which constraints name one version', () => {
    const exact = ['v1.2.3', '= 1.2.3+b1', 'v1.2', '>=1.2.3', '1.2.3 || 1.2.4'].map((it) => parseConstraint(it)?.exact);
    expect(exact).to.deep.equal(['v1.2.3', '1.2.3', undefined, undefined, undefined]);
  });

  it('takes no floating tag for a release', () => {
    const tags = ['v1', 'v1.2', 'latest', '20240101', 'v1.02.3', 'sha256-ab.sig', 'v1.2.3', '1.2.3-rc.1'];
    expect(tags.filter((tag) => parseReleaseTag(tag))).to.deep.equal(['v1.2.3', '1.2.3-rc.1']);
  });

  it('reads tag@digest as that version and that content', () => {
    const digest = `sha256:${'a'.repeat(64)}`;
    expect(['>=v1.1.0', digest].map((it) => meets(`r.io/a/b:v1.1.0@${digest}`, it))).to.deep.equal([true, true]);
    expect(meets(`r.io/a/b@${digest}`, '>=v0.0.0')).to.equal(false);
    expect(meets('r.io/a/b:v1.1.0', digest)).to.equal(false);
  });

  const pieces = [
    '>',
    '<',
    '=',
    '!',
    '~',
    '^',
    '|',
    '||',
    ',',
    ' ',
    ' - ',
    '-',
    '+',
    '.',
    'v',
    'x',
    '*',
    '0',
    '1',
    '23',
  ];
  const noise = fc.array(fc.oneof(fc.constantFrom(...pieces), fc.string({ maxLength: 1 })), { maxLength: 14 });
  const number = fc.nat(3);
  const version = fc.tuple(number, number, number).map((parts) => parts.join('.'));
  const term = fc
    .tuple(
      fc.constantFrom('', '=', '!=', '>', '<', '>=', '<=', '~', '^'),
      fc.array(number, { minLength: 1, maxLength: 3 }),
    )
    .map(([operator, parts]) => operator + parts.join('.'));

  it('never throws on noise, and an exact constraint allows the version that it names', () => {
    fc.assert(
      fc.property(noise, noise, (one, other) => {
        expect(satisfies(other.join(''), one.join(''))).to.be.a('boolean');
        const exact = parseConstraint(one.join(''))?.exact;
        if (exact !== undefined) expect(satisfies(exact, one.join(''))).to.equal(true);
      }),
      { seed: 5, numRuns: 5000 },
    );
  });

  it('joins terms with commas and spaces, and groups with bars', () => {
    fc.assert(
      fc.property(term, term, version, (a, b, at) => {
        const [first, second] = [satisfies(at, a), satisfies(at, b)];
        const joined = [`${a}, ${b}`, ` ${a}\t${b} `, `${a}||${b}`].map((text) => verdict(text, at));
        expect(joined).to.deep.equal([first && second, first && second, first || second]);
      }),
      { seed: 5, numRuns: 1000 },
    );
  });

  it('refuses long repetitive text', () => {
    for (const piece of ['1', '1.', '1-', '1-a.', '> ', ' - ']) {
      expect(parseConstraint(`${piece.repeat(1000)}!`)).to.equal(undefined);
      expect(parseConstraint(piece.repeat(100_000))).to.equal(undefined);
    }
  });
});
