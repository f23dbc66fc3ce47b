// The repositories of a registry. Many public registries do not tell.
import { z } from 'zod';
import { nextLink } from './challenge.ts';
import { jsonAs, RegistryError } from './errors.ts';
import { enforce, REGISTRY_LIMITS } from './limits.ts';
import type { Reply, Repository } from './repository.ts';

const Page = z.object({ repositories: z.array(z.string()).nullish() });

/** Asked with the credentials for `via`. Undefined when the registry keeps the list to itself. */
export async function listRepositories(via: Repository): Promise<string[] | undefined> {
  const paths: string[] = [];
  let target: string | URL | undefined = `${'../'.repeat(via.repository.split('/').length)}_catalog?n=1000`;
  for (let pages = 1; target !== undefined; pages++) {
    enforce(REGISTRY_LIMITS.tagPages, pages);
    const reply: Reply | undefined = await via
      .request(target, { limit: REGISTRY_LIMITS.tagPage })
      .catch((error: unknown) => (error instanceof RegistryError && error.status ? undefined : Promise.reject(error)));
    const page = reply?.status === 200 ? jsonAs(Page, reply.body) : undefined;
    if (!reply || !page) return undefined;
    for (const path of page.repositories ?? []) enforce(REGISTRY_LIMITS.tags, paths.push(path));
    const link = nextLink(reply.header('link'));
    target = link === undefined ? undefined : via.follow(reply, link);
  }
  return paths;
}
