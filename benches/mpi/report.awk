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

# The scale is logarithmic from 1/2 to 32, and longer bars are cut.
function x_of(value) {
    return 130 + 90 * (log(value > 32 ? 32 : value < 0.5 ? 0.5 : value) / log(2) + 1)
}

function label(x, y, anchor, colour, words) {
    printf "<text x=\"%.0f\" y=\"%d\" text-anchor=\"%s\" fill=\"%s\">%s</text>\n", x, y, anchor, colour,
        words >chart
}

function draw(    colours, step, bottom, tick, f, r, x, y, one) {
    split("#0072b2 #d55e00 #009e73 #cc79a7", colours)
    step = 6 * flavor_count + 6
    bottom = 50 + step * row_count
    one = x_of(1)
    printf "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"720\" height=\"%d\" ", bottom + 24 >chart
    print "font-family=\"sans-serif\" font-size=\"12\">" >chart
    print "<rect width=\"100%\" height=\"100%\" fill=\"white\"/>" >chart
    label(360, 18, "middle", "black", "MPI one-sided calls on " (network == "shm" ? "shared memory" : "TCP") \
        ": the best peer's time over ferry's")
    for (f = 1; f <= flavor_count; f++) label(140 + 110 * f, 38, "middle", colours[f], flavors[f])
    for (tick = 0.5; tick <= 32; tick *= 2) {
        printf "<path d=\"M%.0f 46V%d\" stroke=\"%s\"/>\n", x_of(tick), bottom, (tick == 1 ? "black" : "#ddd") >chart
        label(x_of(tick), bottom + 14, "middle", "black", tick (tick == 32 ? "x or more" : "x"))
    }
    for (r = 1; r <= row_count; r++) {
        y = 50 + step * (r - 1)
        label(120, y + step / 2, "end", "black", rows[r])
        for (f = 1; f <= flavor_count; f++) {
            if (!((f, r) in ratio)) continue
            x = x_of(ratio[f, r])
            printf "<path d=\"M%.0f %dH%.1f\" stroke=\"%s\" stroke-width=\"5\"/>\n", one, y + 6 * f - 3, x,
                colours[f] >chart
        }
    }
    print "</svg>" >chart
}

END {
    table()
    if (chart != "") draw()
}
