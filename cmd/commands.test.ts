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

  it('lists the same commands whether or not they are loaded', async () => {
    const names = async (loaded: boolean) => (await commandTree(() => loaded)).commands.map((one) => one.name());
    expect(await names(false)).to.deep.equal(await names(true));
  });
});
