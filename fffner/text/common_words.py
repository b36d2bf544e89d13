"""English words that are also names, or that models take for names. Redaction spares their ordinary uses."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# A capital at the start of a sentence does not make one of these a name.
FUNCTION_WORDS = _words("""
    a about after all also am an and any are as at be because been before being both but by can could dear did do does
    each for from had has have he hello her here hi him his how i if in into is it its me more most much must my no nor
    not now of off on one only or other our out over please regards she should since so some such than thank thanks that
    the their them then there these they this those to too under until up us very was we were what when where which
    while who why with would yes yet you your
""")

# In lower case, these are far more often words than names.
COMMON_WORDS = FUNCTION_WORDS | _words("""
    act age aid aids air amber angel apple april archer area arm army arrow art ash association august autumn back bacon
    bad baker ball ban band bank banks bar barber base bass bath battle bay beach bean bear bell berry best big bill
    bird bishop black block blue board bob body bond book booth box boy branch bridge bright brook brooks brown buck bud
    bull burns bush business butcher butler buy call camp cannon cap capital car care carol carpenter case cash castle
    cat center central centre chance channel chapel charity chase cherry chief child china chip church city clay cliff
    close club coast cold college committee company cook corner council country county court crane creek crew cross
    crown crystal daisy dale dark data dawn day dean deep department district dog don door dot down drew driver duke
    eagle earl early earth east eastern edge end energy eve express eye face fair faith fall family farm farmer fast
    father field fields file final fine fire first fish fisher flag flood flower force ford forest foster fox frank free
    fresh friend frost fund future gale game gap garden gate gates gene general glass global go gold golden good
    government grace grand grant gray great green grey group guard guy hale hall hand happy harbor harbour hard hay
    hazel head health heart heath help herb high hill holly home hood hook hope hospital hotel house hunt hunter ice
    institute international iris iron island ivy jack jet job jobs john joy judge just key kind king kit knight lake
    lamb lance land lane large last law lead league left life light lily line link lion list little live local lock long
    lord lot love low luck made mail main major man map march mark market marsh mason master mat match max may meadow
    media men mercy middle miles mill miller mind mobile money monk moon mother mount mountain music nation national
    nature net network new news next nice nick night noble north northern note ocean office oil old olive open orange
    order pace page palm park parks part party pat path pay peace pearl penny people pepper pierce pike pine place plan
    play point police polish pool pope port porter post potter power press price priest prince prior public queen quick
    race radio rain range ray read reading real record red reed report research rice rich ridge right ring river road
    rob robin rock rod room root rose royal ruby run rush sage salt sand sandy school sea second see senior service set
    sharp shell shepherd ship shop shore short show side silver singer skip sky slack small smart snow society son song
    soon south southern space spring square staff stand standard star stark start state states station steel stone store
    storm story street strong sue summer sun support swan sweet swift system tailor tan target team temple test three
    time times top total tower town trade train tree true trust turkey two union unit united university valley van view
    village violet visa wade walker wall war ward watch water wave way weeks well wells west western white wild will win
    wind window windows wing winter wise wolf won wood woods word work world year young zoom
""")

# What the columns of a table and the keys of an object are usually called.
HEADINGS = _words("""
    address age amount answer author body category city code column comment comments company contact content country
    created customer data date description details document element email end entities first from full id index item key
    label last location message meta name no note notes number organisation organization owner person phone place price
    priority quantity question record score sentence sheet source start state status subject summary surname text ticket
    time title to total type updated url user value words year
""")
