# Reads lines of contender, flavor, row and time. Prints a Markdown table with ferry and the best
# peer for each flavor, and draws their ratios into the file `chart`, if that is set.

!($2 in is_flavor) { is_flavor[$2]; flavors[++flavor_count] = $2 }
!($3 in is_row) { is_row[$3]; rows[++row_count] = $3 }
$1 != "ferry" { peers[$1] }
{
    # The times of each cell are kept sorted.
    for (i = ++count[$1, $2, $3]; i > 1 && times[$1, $2, $3, i - 1] > $4 + 0; i--)
        times[$1, $2, $3, i] = times[$1, $2, $3, i - 1]
    times[$1, $2, $3, i] = $4 + 0
    median[$1, $2, $3] = times[$1, $2, $3, int((count[$1, $2, $3] + 1) / 2)]
}

function table(    f, r, peer, best, name, ours, time, logs, cells) {
    printf "| Row |"
    for (f = 1; f <= flavor_count; f++) printf " %s: ferry | Best peer | Ratio |", flavors[f]
    printf "\n|---|"
    for (f = 1; f <= flavor_count; f++) printf "---|---|---|"
    for (r = 1; r <= row_count; r++) {
        printf "\n| `%s` |", rows[r]
        for (f = 1; f <= flavor_count; f++) {
            best = 0
            for (peer in peers)
                if ((time = median[peer, flavors[f], rows[r]]) && (!best || time < best)) {
                    best = time
                    name = peer
                }
            printf " %.0f |", ours = median["ferry", flavors[f], rows[r]]
            if (!best) {
                printf " none finished | |"
                continue
            }
            ratio[f, r] = best / ours
            printf " %.0f %s | " (best < 100 * ours ? "%.2f" : "%.0f") " |", best, name, ratio[f, r]
            # Their ratios can be in the thousands.
            if (rows[r] !~ /^busy_|threads$/) {
                logs += log(ratio[f, r])
                cells++
            }
        }
    }
    printf "\n\nGeometric mean, without the rows for a busy target and for threads: %.2f\n", exp(logs / cells)
}

# The scale is logarithmic from 1/2 to `longest`, and longer bars are cut.
function x_of(value) {
    return 130 + 540 * log(2 * (value > longest ? longest : value < 0.5 ? 0.5 : value)) / log(2 * longest)
}

function label(x, y, anchor, colour, words) {
    printf "<text x=\"%.0f\" y=\"%d\" text-anchor=\"%s\" fill=\"%s\">%s</text>\n", x, y, anchor, colour,
        words >chart
}

function begin_chart(height) {
    split("#0072b2 #d55e00 #009e73 #cc79a7", colours)
    printf "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"720\" height=\"%d\" ", height >chart
    print "font-family=\"sans-serif\" font-size=\"12\">" >chart
    print "<rect width=\"100%\" height=\"100%\" fill=\"white\"/>" >chart
    label(360, 18, "middle", "black", (programs == "bench" ? "One-sided calls" : programs == "messages" ? \
        "Sends and receives" : "MPI calls") " on " (network == "shm" ? "shared memory" : "TCP") \
        ": the best peer's time over ferry's (above 1, ferry is faster)")
}

# A curve for each call of the sweep, on the first flavor. It is dashed where the source is fresh.
function draw_sweep(    tick, r, words, curve, path, order, curves, verbs, verb_count, y) {
    begin_chart(350)
    for (tick = 0.25; tick <= 4; tick *= 2) {
        y = 185 - 65 * log(tick) / log(2)
        printf "<path d=\"M60 %.0fH690\" stroke=\"%s\"/>\n", y, (tick == 1 ? "black" : "#ddd") >chart
        label(52, y + 4, "end", "black", tick "x")
    }
    split("8 B,64 B,512 B,4 KiB,32 KiB,256 KiB,2 MiB,16 MiB", words, ",")
    for (tick = 1; tick <= 8; tick++) label(90 * tick - 30, 335, "middle", "black", words[tick])
    for (r = 1; r <= row_count; r++) {
        split(rows[r], words, "_")
        if (!(words[1] in verbs)) {
            verbs[words[1]] = ++verb_count
            label(100 + 80 * verb_count, 40, "middle", colours[verb_count], words[1])
        }
        if (!((curve = words[1] " " words[3]) in path)) order[++curves] = curve
        y = ratio[1, r] > 4 ? 4 : ratio[1, r] < 0.25 ? 0.25 : ratio[1, r]
        path[curve] = path[curve] sprintf(" %.0f,%.0f", 30 * log(words[2]) / log(2) - 30, 185 - 65 * log(y) / log(2))
    }
    label(480, 40, "start", "black", "dashed: freshly written source")
    for (r = 1; r <= curves; r++) {
        split(order[r], words, " ")
        printf "<polyline points=\"%s\" fill=\"none\" stroke=\"%s\" stroke-width=\"2\"%s/>\n", path[order[r]],
            colours[verbs[words[1]]], (words[2] == "" ? "" : " stroke-dasharray=\"4\"") >chart
    }
    print "</svg>" >chart
}

function draw(    step, bottom, tick, f, r, x, y, one) {
    step = flavor_count == 1 ? 18 : 6 * flavor_count + 6
    bottom = 50 + step * row_count
    longest = programs == "bench" ? 32 : 4
    one = x_of(1)
    begin_chart(bottom + 24)
    for (f = 1; f <= flavor_count && flavor_count > 1; f++) label(140 + 110 * f, 38, "middle", colours[f], flavors[f])
    for (tick = 0.5; tick <= longest; tick *= 2) {
        printf "<path d=\"M%.0f 46V%d\" stroke=\"%s\"/>\n", x_of(tick), bottom, (tick == 1 ? "black" : "#ddd") >chart
        label(x_of(tick), bottom + 14, "middle", "black", tick (tick == longest ? "x or more" : "x"))
    }
    for (r = 1; r <= row_count; r++) {
        y = 50 + step * (r - 1)
        label(120, y + step / 2, "end", "black", rows[r])
        for (f = 1; f <= flavor_count; f++) {
            if (!((f, r) in ratio)) continue
            x = x_of(ratio[f, r])
            printf "<path d=\"M%.0f %dH%.1f\" stroke=\"%s\" stroke-width=\"5\"/>\n", one, y + (flavor_count == 1 ? 5 : 6 * f - 3), x,
                colours[f] >chart
        }
    }
    print "</svg>" >chart
}

END {
    table()
    if (chart != "" && programs == "sweep") draw_sweep()
    else if (chart != "") draw()
}
