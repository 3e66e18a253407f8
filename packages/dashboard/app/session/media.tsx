import type { Media } from '@brood/shared';
import { createContext } from 'preact';
import { useContext, useEffect, useState } from 'preact/hooks';
import { open, sessionPath } from '../data/api.ts';
import { formatInteger, plural } from '../data/format.ts';

/** The key of the session whose messages are shown. */
export const MediaSession = createContext('');

/** The file needs the token, which an `img` cannot send. */
function useObjectUrl(id: string): string | undefined {
  const path = `${sessionPath(useContext(MediaSession))}/media/${id}`;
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

function MediaItem({ media }: { media: Media }) {
  const url = useObjectUrl(media.id);
  const size = 'pages' in media ? plural(media.pages, 'page') : `${media.width} × ${media.height}`;
  return (
    <figure>
      {url && !('pages' in media) && <img src={url} alt="" />}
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
  if (!media) return null;
  return (
    <div class="media">
      {media.map((one) => (
        <MediaItem media={one} />
      ))}
    </div>
  );
}
