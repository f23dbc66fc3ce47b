import { expect } from 'chai';
import { isShownOutput, readSteps } from './transcript.ts';

describe("the walk-through's transcript", () => {
  it('has each command with its output, and knows which need Crossplane', () => {
    const page = '```console\n$ a \\\n  b\n$ c\nd\n```\n\n<!-- needs Crossplane and Flux -->\n\n```console\n$ e\n```';
    expect(readSteps(page)).to.deep.equal([
      { command: 'a   b', shown: '', needsCrossplane: false },
      { command: 'c', shown: 'd', needsCrossplane: false },
      { command: 'e', shown: '', needsCrossplane: true },
    ]);
  });

  for (const [shown, real, matches] of [
    ['sql-6a619f671181  61s\n  True', 'sql-0d2ce60f16c7 2m5s True\n', true],
    ['a (1)\n...\nd', 'a (1) b c d', true],
    ['v1.1.0', 'v1.2.0', false],
    ['a.c', 'abc', false],
    ['a', 'a b', false],
    ['', 'a', false],
    ['b ... a', 'a b', false],
  ]) {
    it(`${JSON.stringify(shown)} ${matches ? 'matches' : 'differs from'} ${JSON.stringify(real)}`, () => {
      expect(isShownOutput(shown, real)).to.equal(matches);
    });
  }
});
