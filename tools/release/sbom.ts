// The software bill of materials of xfam's image, in CycloneDX.
import { VERSION } from '../../apis/version.ts';
import { listDependencies } from '../../pkg/command/install/image-files.ts';

/** Lists the npm packages in the image. The base image is one component, whose publisher lists its contents. */
export function buildSbom(root: string, baseImage: string): object {
  const libraries = listDependencies(root).map(({ name, version, license }) => ({
    type: 'library',
    name,
    version,
    purl: `pkg:npm/${name.replace('@', '%40')}@${version}`,
    licenses: license ? [{ expression: license }] : undefined,
  }));
  return {
    bomFormat: 'CycloneDX',
    specVersion: '1.5',
    version: 1,
    metadata: { component: { type: 'application', name: 'xfam', version: VERSION, purl: `pkg:npm/xfam@${VERSION}` } },
    components: [{ type: 'container', name: baseImage }, ...new Map(libraries.map((it) => [it.purl, it])).values()],
  };
}
