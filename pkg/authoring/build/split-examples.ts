// Gives each member of a family its own examples.
import { CONFIG } from '../../format/family/template.ts';
import { groupBy } from '../../util/collections.ts';
import type { ExampleDocument, ExampleFile } from '../source/examples.ts';
import type { CrdIdentity, PartitionMember } from './partition.ts';

/**
 * Assigns example manifests to services. A file whose folder or upjet annotation names a service goes to that service
 * whole, since an example needs other services' kinds too. Otherwise each document goes to the service that has its
 * kind, and documents of other kinds, such as Secrets, go with them. A file with no member's kind is dropped.
 */
export function splitExamples(
  files: readonly ExampleFile[],
  members: readonly PartitionMember<CrdIdentity>[],
): Map<string, ExampleFile[]> {
  const kinds = members.flatMap(({ service, crds }) =>
    crds.map(({ kind, group }) => {
      // Folders are named after API groups, whatever the rules have made of those.
      const folder = service === CONFIG ? 'providerconfig' : group.replace(/\..*/, '');
      return { service, groupKind: `${kind}.${group}`, folder };
    }),
  );
  const byGroupKind = new Map(kinds.map((kind) => [kind.groupKind, kind]));
  // A service comes after its core in `members`, so the folder maps to the service.
  const byFolder = new Map(kinds.map(({ folder, service }) => [folder, service]));
  const kindOf = ({ groupKind = '' }: ExampleDocument) => byGroupKind.get(groupKind);

  const parts = files.flatMap((file) => {
    const present = file.documents.flatMap((document) => kindOf(document) ?? []);
    const named = (name?: string) => present.find(({ folder }) => folder === name)?.service;
    const whole =
      file.folders.map(named).find(Boolean) ?? file.folders.map((folder) => byFolder.get(folder)).find(Boolean);
    const owners = file.documents.map((document) => whole ?? named(document.service) ?? kindOf(document)?.service);
    return [...new Set(owners.flatMap((service) => service ?? []))].map((service) => ({
      service,
      folders: file.folders,
      documents: file.documents.filter((_document, index) => (owners[index] ?? service) === service),
    }));
  });
  return groupBy(parts, ({ service }) => service);
}
