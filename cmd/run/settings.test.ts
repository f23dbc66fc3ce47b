import { expect } from 'chai';
import { Command } from 'commander';
import { withClusterFlags } from '../shared/cluster.ts';
import { withRunFlags, type RunFlags } from './flags.ts';
import { parseRunSettings } from './settings.ts';

function flagsOf(line: string): RunFlags {
  const command = withRunFlags(withClusterFlags(new Command()));
  command.exitOverride().configureOutput({ writeErr() {} });
  return command.parse(line.split(' ').filter(Boolean), { from: 'user' }).opts<RunFlags>();
}
const settings = (line: string) => parseRunSettings(flagsOf(line));

describe('the flags of xfam run', () => {
  it('do every job unless told otherwise, always in one order', () => {
    expect(settings('')).to.deep.include({ jobs: ['packages', 'rbac', 'families'], externalRuntime: false, notes: [] });
    expect(settings('--only families,rbac').jobs).to.deep.equal(['rbac', 'families']);
  });

  it("take Crossplane's booleans", () => {
    const elected = ['', '-l', '--leader-election', '--leader-election=false'].map((it) => flagsOf(it).leaderElection);
    expect(elected).to.deep.equal([false, true, true, false]);
  });

  it("map Crossplane's --enable flags onto gates, or say why not", () => {
    expect(settings('--enable-dependency-version-upgrades=false').gates.DependencyUpgrades).to.equal(false);
    const both = '--enable-dependency-version-downgrades --feature-gates +DependencyUpgrades,+KindPruning';
    expect(settings(both).gates).to.include({ DependencyUpgrades: true, KindPruning: true });
    expect(settings('--enable-usages=false').notes).to.deep.equal([
      '--enable-usages has no effect: xfam has no composition engine.',
    ]);
  });

  it("read the providers' runtime", () => {
    const runtimes = ['External', 'Provider=External;Function=Deployment', 'Function=External'];
    expect(runtimes.map((it) => settings(`--package-runtime ${it}`).externalRuntime)).to.deep.equal([
      true,
      true,
      false,
    ]);
  });

  const refusals = {
    '--only packages,compositions': 'no job "compositions"',
    '--only rbac --provider r.example/a/b:v1': 'need the job packages',
    '--provider provider-aws': 'must name a registry',
    '--provider r.example/a/b:v1 --provider r.example/a/b:v2': 'versions of one package',
    '--function r.example/a/b:v1': 'no Functions',
    '--package-runtime Lambda': 'not "Lambda"',
    '--metrics-port 70000': 'from 0 to 65535',
    '--leader-election=maybe': 'true or false',
    '--namespace Not_A_Name': 'not a valid name',
    '--enable-dependency-version-upgrades --feature-gates -DependencyUpgrades': 'Remove one',
  };
  for (const [line, words] of Object.entries(refusals)) {
    it(`refuse ${line}`, () => expect(() => settings(line)).to.throw(words));
  }
});
