</main>
<footer>&copy; <?= date('Y') ?> {{company}} {{either Ltd ;; Home ;; Goods ;; Trading}}. {{either Free delivery over &pound;50. ;; Prices include VAT. ;; Returns within 30 days. ;; We ship on working days.}}</footer>
</body>
</html>
