// The action of `xfam doctor`.
import { IMAGE_CONFIGS } from '../apis/image-config.ts';
import { listIfServed } from '../pkg/cluster/read.ts';
import { CRD_BUDGET } from '../pkg/format/crd/budget.ts';
import { describeDiagnoses } from '../pkg/command/doctor/describe.ts';
import type { Diagnosis } from '../pkg/command/doctor/diagnosis.ts';
import { examine, type Examination } from '../pkg/command/doctor/examine.ts';
import { repairAll } from '../pkg/command/doctor/repair.ts';
import { connect } from './connect.ts';
import type { ClusterFlags } from './options.ts';
import { openSource, type RegistryFlags } from './source.ts';
import { columns, confirm, print, printJson, progress } from './terminal.ts';

export interface DoctorFlags extends ClusterFlags, RegistryFlags {
  readonly fix?: boolean;
  readonly offline?: boolean;
  readonly crdBudget?: number;
  readonly output: 'text' | 'json';
  readonly yes?: boolean;
}

export async function run(flags: DoctorFlags): Promise<void> {
  const { namespace, crdBudget: budget = CRD_BUDGET } = flags;
  const kube = await connect(flags);
  try {
    const imageConfigs = await listIfServed(kube.objects(IMAGE_CONFIGS));
    const source = flags.offline ? undefined : await openSource(flags, { kube, namespace, imageConfigs });
    const { findings, repaired } = await treat({ kube, namespace, source, budget }, flags);
    if (flags.output === 'json') printJson({ findings: findings.map(plain), repaired: repaired.map(plain) });
    else print(describeDiagnoses(findings, columns()));
    if (findings.some(({ severity }) => severity === 'problem')) process.exitCode = 1;
  } finally {
    await kube.close();
  }
}

async function treat(
  examination: Examination,
  flags: DoctorFlags,
): Promise<{ findings: Diagnosis[]; repaired: Diagnosis[] }> {
  const findings = await examine(examination);
  const repairable = findings.filter(({ repair }) => repair);
  if (!flags.fix || repairable.length === 0) return { findings, repaired: [] };
  const say = flags.output === 'json' ? progress : print;
  say(`${describeDiagnoses(repairable, columns())}\n`);
  await confirm('Make these repairs?', flags);
  const repaired = await repairAll(examination, findings, say);
  say('\nAfter the repairs:\n');
  return { findings: await examine(examination), repaired };
}

function plain({ repair, ...finding }: Diagnosis) {
  return { ...finding, repairable: repair !== undefined };
}
