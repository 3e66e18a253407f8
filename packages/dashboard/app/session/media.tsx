import type { Media } from '@brood/shared';
import { useEffect, useState } from 'preact/hooks';
import { Dialog } from '../components/dialog.tsx';
import { open, sessionPath } from '../data/api.ts';
import { formatInteger, plural } from '../data/format.ts';
import { useShownSession } from './context.ts';

const PREVIEW_HEIGHT_PX = 240;

/** The file needs the token, which an `img` cannot send. */
function useObjectUrl(id: string): string | undefined {
  const path = `${sessionPath(useShownSession().key)}/media/${id}`;
  const [url, setUrl] = useState<string>();
  useEffect(() => {
    const loading = new AbortController();
    const made = open(path, { signal: loading.signal })
      .then(async (response) => URL.createObjectURL(await response.blob()))
      // The caption still says that the file is there.
      .catch(() => undefined);
    void made.then(setUrl);
    return () => {
      loading.abort();
      void made.then((done) => done && URL.revokeObjectURL(done));
    };
  }, [path]);
  return url;
}

function Picture({ name, width, height, url }: { name: string; width: number; height: number; url?: string }) {
  const [isEnlarged, setEnlarged] = useState(false);
  const scale = Math.min(1, PREVIEW_HEIGHT_PX / height);
  return (
    <>
      {/* It has its size before it has loaded, so that nothing below it moves. */}
      <button
        type="button"
        class="picture"
        aria-label={`Enlarge ${name}`}
        style={{ width: `${width * scale}px`, aspectRatio: `${width} / ${height}` }}
        onClick={() => setEnlarged(true)}
      >
        {url && <img src={url} alt="" />}
      </button>
      {isEnlarged && (
        <Dialog title={name} wide onClose={() => setEnlarged(false)}>
          <img src={url} alt="" />
        </Dialog>
      )}
    </>
  );
}

function MediaItem({ media }: { media: Media }) {
  const url = useObjectUrl(media.id);
  const size = 'pages' in media ? plural(media.pages, 'page') : `${media.width} × ${media.height}`;
  return (
    <figure>
      {!('pages' in media) && <Picture {...media} url={url} />}
      <figcaption class="byline">
        <a href={url} download={'pages' in media ? `${media.name.replace(/\.pdf$/i, '')}.pdf` : media.id}>
          {media.name}
        </a>{' '}
        {size}, {formatInteger(Math.ceil(media.bytes / 1000))} kB
      </figcaption>
    </figure>
  );
}

export function MediaList({ media }: { media: Media[] | undefined }) {
  if (!media?.length) return null;
  return (
    <div class="media">
      {media.map((one) => (
        <MediaItem media={one} />
      ))}
    </div>
  );
}
