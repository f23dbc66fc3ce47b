import { expect } from 'chai';
import { commandTree } from './commands.ts';
import { findCandidates } from './completion.ts';

describe('completion', () => {
  const listNames = async (argument, { context }) => [`${argument}-of-${context}`];
  for (const [line, expected] of [
    ['sto', ['stop']],
    ['family m', ['mirror']],
    ['--context prod do', ['doctor']],
    ['doctor --fi', ['--fix']],
    ['doctor -o ', ['text', 'json']],
    ['plan -f ', []],
    ['completion z', ['zsh']],
    ['--context=prod status ', ['package-of-prod']],
    ['stop --yes --context status ', ['provider-of-status']],
  ] as const) {
    it(`completes "${line}"`, async () => {
      expect(await findCandidates(await commandTree(() => true), line.split(' '), listNames)).to.deep.equal(expected);
    });
  }
});
