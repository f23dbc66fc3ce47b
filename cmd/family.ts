import { Command } from 'commander';
import { lintCommand } from './family/lint.ts';
import { mirrorCommand } from './family/mirror.ts';
import { bundleCommand, pushCommand, buildCommand, splitCommand } from './family/publish.ts';
import { outputOption, withExamples } from './shared/options.ts';
import { withRegistryFlags } from './shared/registry.ts';

export function familyCommand(): Command {
  const family = new Command('family').description(
    'Split, build, push, bundle, mirror and lint packages and provider families.',
  );
  for (const command of [
    splitCommand(),
    buildCommand(),
    pushCommand(),
    bundleCommand(),
    mirrorCommand(),
    lintCommand(),
  ]) {
    family.addCommand(withRegistryFlags(command.addOption(outputOption('json'))));
    // Curation keeps no cache, and copies signatures without judging them.
    for (const option of command.options) if (/cache|trusted-root|unlogged/.test(option.flags)) option.hideHelp();
  }
  return withExamples(family, {
    'Publish the family that a file describes': 'xfam family build -f family.yaml',
    'Copy what your manifests install to your own registry':
      'xfam family mirror -f providers.yaml --to registry.example.org/mirror',
  });
}
