// Writes the files of xfam's image layer into a folder, so that the Dockerfile gives the same contents as `xfam install`.
import { mkdir, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { listImageFiles } from '../../pkg/command/install/image-files.ts';

const [target = 'image'] = process.argv.slice(2);
for (const { name, content } of listImageFiles('.')) {
  await mkdir(dirname(join(target, name)), { recursive: true });
  await writeFile(join(target, name), content.open());
}
