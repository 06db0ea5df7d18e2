# A short advertisement from a title. It runs on the template in media/.
#
#   concepts ─┬─▶ thumbnails
#   clip ─────┼─▶ video
#   music ────┘
params:
  TITLE: Spring sale

defaults:
  template: media
  limits: {memory: 512MiB, timeout: 5m}

steps:
  # A poster for each look. An item brings variables of its own.
  concepts:
    for_each:
      - {value: dawn, env: {SKY: "#3b1f5e-#ff8a5c", LAND: "#2a1640"}}
      - {value: lagoon, env: {SKY: "#06425c-#52e0c4", LAND: "#042b3a"}}
      - {value: meadow, env: {SKY: "#1f6fb8-#d9f2b4", LAND: "#1d5c34"}}
    command: |
      set -e
      convert -size 640x360 "gradient:$SKY" \
          -fill '#fff3c4' -draw "translate $((140 + MAYFLY_INDEX * 180)),250 circle 0,0 0,56" \
          -fill "$LAND" -draw 'ellipse 130,380 330,110 0,360 ellipse 560,390 320,105 0,360' \
          scene.ppm
      # From a file, since in an argument ffmpeg would read the title's % and : as instructions.
      printf %s "$TITLE" >title.txt
      size=$((${#TITLE} > 14 ? 900 / ${#TITLE} : 64))
      ffmpeg -v error -i scene.ppm \
          -vf "drawtext=textfile=title.txt:expansion=none:fontcolor=white:fontsize=$size:x=(w-tw)/2:y=80" \
          "out/$MAYFLY_ITEM.png"

  # An arpeggio of plucked notes, four a second.
  music:
    command: |
      note='330*pow(2,round(mod(floor(4*t),4)*3.7)/12)'
      ffmpeg -v error -f lavfi -i "aevalsrc='0.5*sin(2*PI*t*$note)*exp(-20*mod(t,0.25))':d=5" \
          -af afade=out:st=4:d=1 out/track.wav

  # The opening two seconds, by a script that the template has.
  clip:
    command: title-card "$TITLE" out/opening.mp4

  # A job for each file that `concepts` wrote.
  thumbnails:
    for_each: {files: concepts}
    command: convert "$MAYFLY_ITEM_PATH" -thumbnail 160x "out/$(basename "$MAYFLY_ITEM" .png).jpg"

  # The opening, then each poster for a second, over the music.
  video:
    needs: [concepts, clip, music]
    command: |
      ffmpeg -v error -i in/clip/opening.mp4 \
          -framerate 1 -pattern_type glob -i 'in/concepts/*/*.png' -i in/music/track.wav \
          -filter_complex '[0]setsar=1[opening]; [1]fps=25,setsar=1[posters]; [opening][posters]concat' \
          -c:v libx264 -preset veryfast -pix_fmt yuv420p -c:a aac -movflags +faststart out/ad.mp4
