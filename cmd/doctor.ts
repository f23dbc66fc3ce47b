import { Command } from 'commander';
import { IMAGE_CONFIGS } from '../apis/image-config.ts';
import { listIfServed } from '../pkg/cluster/read.ts';
import { describeDiagnoses, type Diagnosis } from '../pkg/command/doctor/diagnosis.ts';
import { examine, type DoctorOptions } from '../pkg/command/doctor/examine.ts';
import { repairAll } from '../pkg/command/doctor/repair.ts';
import { CRD_BUDGET } from '../pkg/format/crd/counts.ts';
import { withCluster, withClusterFlags, type ClusterFlags } from './shared/cluster.ts';
import { outputOption, wholeNumber, withExamples, yesOption } from './shared/options.ts';
import { openSource, type RegistryFlags, withRegistryFlags } from './shared/registry.ts';
import { columns, confirm, print, printJson, progress } from './shared/terminal.ts';

export function doctorCommand(): Command {
  const command = new Command('doctor')
    .description("Find what is wrong with a cluster's packages, whether xfam or Crossplane manages them.")
    .option('--fix', 'make the repairs that cannot lose an object')
    .option('--offline', 'do not compare packages in their registries with what is installed')
    .option('--crd-budget <number>', 'the CRD count to warn about (default: 500)', wholeNumber)
    .addOption(outputOption('json'))
    .addOption(yesOption())
    .action(doctor);
  return withExamples(withRegistryFlags(withClusterFlags(command)), {
    'Every finding, with its cause and remedy': 'xfam doctor',
    'Repair what is safe to repair': 'xfam doctor --fix',
    'The problems alone': `xfam doctor -o json | jq '.findings[] | select(.severity == "problem")'`,
  });
}

interface DoctorFlags extends ClusterFlags, RegistryFlags {
  readonly fix?: boolean;
  readonly offline?: boolean;
  readonly crdBudget?: number;
  readonly output: 'text' | 'json';
  readonly yes?: boolean;
}

async function doctor(flags: DoctorFlags): Promise<void> {
  const { crdBudget: budget = CRD_BUDGET } = flags;
  await withCluster(flags, async ({ kube, namespace }) => {
    const imageConfigs = await listIfServed(kube.objects(IMAGE_CONFIGS));
    const source = flags.offline ? undefined : await openSource(flags, { kube, namespace, imageConfigs });
    const { findings, repaired } = await examineAndRepair({ kube, namespace, source, budget }, flags);
    if (flags.output === 'json')
      printJson({ findings: findings.map(toJsonFinding), repaired: repaired.map(toJsonFinding) });
    else print(describeDiagnoses(findings, columns()));
    if (findings.some(({ severity }) => severity === 'problem')) process.exitCode = 1;
  });
}

async function examineAndRepair(
  options: DoctorOptions,
  flags: DoctorFlags,
): Promise<{ findings: Diagnosis[]; repaired: Diagnosis[] }> {
  const findings = await examine(options);
  const repairable = findings.filter(({ repair }) => repair);
  if (!flags.fix || repairable.length === 0) return { findings, repaired: [] };
  const say = flags.output === 'json' ? progress : print;
  say(`${describeDiagnoses(repairable, columns())}\n`);
  await confirm('Make these repairs?', flags);
  const repaired = await repairAll(options, findings, say);
  say('\nAfter the repairs:\n');
  return { findings: await examine(options), repaired };
}

function toJsonFinding({ repair, ...finding }: Diagnosis) {
  return { ...finding, repairable: repair !== undefined };
}
