import { expect } from 'chai';
import type { Command } from 'commander';
import { commandTree } from './commands.ts';

function withoutExamples(command: Command): string[] {
  let help = '';
  command.configureOutput({ writeOut: (text) => (help += text) }).outputHelp();
  const isCovered = help.includes('\nExamples:\n') || (command.parent !== null && command.commands.length > 0);
  return [...(isCovered ? [] : [command.name()]), ...command.commands.flatMap(withoutExamples)];
}

describe('the command tree', () => {
  it('has examples in the help of every command that runs', async () => {
    expect(withoutExamples(await commandTree(() => true))).to.deep.equal([]);
  });

  for (const [line, expected] of [
    ['--context a -n b --as c status', { context: 'a', namespace: 'b', as: 'c' }],
    ['status --context a -n b --as c', { context: 'a', namespace: 'b', as: 'c' }],
    ['--context a status --context b', { context: 'b' }],
  ] as const) {
    it(`gives the command the cluster flags of "${line}"`, async () => {
      const root = await commandTree((name) => name === 'status');
      let flags;
      root.commands.find((command) => command.name() === 'status')?.action((_names, given) => void (flags = given));
      await root.parseAsync(line.split(' '), { from: 'user' });
      expect(flags).to.include(expected);
    });
  }
});
